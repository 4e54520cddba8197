// Keeps plain structs in each container of the standard library, and waits until its standard input closes.
// With an argument it aborts instead, for a core file. tests/heap/types_test.cpp has the counts.
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <deque>
#include <forward_list>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

// Each kind of struct is kept in one way, so that its count says whether that way is understood.
#define PLAIN(Name)                                                     \
  struct Name {                                                         \
    int id = 0;                                                         \
    int spare[4] = {};                                                  \
    bool operator<(const Name& other) const { return id < other.id; }   \
    bool operator==(const Name& other) const { return id == other.id; } \
  }

namespace depot {

PLAIN(InVector);
PLAIN(InDeque);
PLAIN(InList);
PLAIN(InForwardList);
PLAIN(InMap);
PLAIN(InSet);
PLAIN(InHashMap);
PLAIN(InHashSet);
PLAIN(InNested);
PLAIN(Unique);
PLAIN(MadeShared);
PLAIN(Shared);
PLAIN(Expired);
PLAIN(Captured);
PLAIN(Optional);
PLAIN(Alternative);
PLAIN(OfLeft);
PLAIN(OfRight);
PLAIN(OfVirtualBase);
PLAIN(OfThread);
PLAIN(OfFrame);
PLAIN(Popped);

struct HashById {
  size_t operator()(const InHashSet& item) const { return item.id; }
};

struct Label {
  std::string text;
};
struct Parcel {
  long weight = 0;
  std::unique_ptr<Label> label;
};

struct Common {
  virtual ~Common() = default;
  OfVirtualBase* of_virtual_base = new OfVirtualBase;
};
struct Left : virtual Common {
  OfLeft* of_left = new OfLeft;
};
struct Right : virtual Common {
  OfRight* of_right = new OfRight;
};
struct Diamond : Left, Right {};

// Two that own each other, and that only a weak_ptr knows of.
struct Ring {
  std::shared_ptr<Ring> other;
};

struct Depot {
  std::unordered_map<int, std::unique_ptr<Parcel>> parcels_by_id;
  std::vector<InVector> vector;
  std::deque<InDeque> deque;
  std::list<InList> list;
  std::forward_list<InForwardList> forward_list;
  std::map<std::string, InMap> map;
  std::set<InSet> set;
  std::unordered_map<long, InHashMap> hash_map;
  std::unordered_set<InHashSet, HashById> hash_set;
  std::map<int, std::vector<InNested*>> nested;
  std::unique_ptr<Unique> unique;
  std::vector<std::shared_ptr<MadeShared>> made_shared;
  std::shared_ptr<Shared> shared;
  std::weak_ptr<Ring> watched;
  std::weak_ptr<Expired> expired;
  std::function<int()> callback;
  std::optional<Optional*> optional;
  std::variant<long, Alternative*> variant;
  Right* right = nullptr;
  std::vector<Popped*> popped;
};

}  // namespace depot

depot::Depot g_depot;
thread_local depot::OfThread* t_own;

namespace {

using namespace depot;

void escape(const void* block) { asm volatile("" : : "r"(block) : "memory"); }

[[gnu::noinline]] void fill_containers(Depot& depot) {
  depot.vector.reserve(1000);
  for (int i = 0; i < 700; ++i) {
    depot.vector.push_back({i});
    depot.deque.push_back({i});
    depot.list.push_back({i});
    depot.forward_list.push_front({i});
    depot.map[std::to_string(i)] = {i};
    depot.set.insert({i});
    depot.hash_map[i] = {i};
    depot.hash_set.insert({i});
    depot.nested[i % 7].push_back(new InNested);
    depot.made_shared.push_back(std::make_shared<MadeShared>());
    auto& parcel = depot.parcels_by_id[i] = std::make_unique<Parcel>();
    parcel->label =
        std::make_unique<Label>(Label{"a secret that is too long to be kept in the string itself"});
  }
  for (int i = 0; i < 300; ++i) {
    depot.deque.pop_front();
    depot.list.pop_front();
    depot.hash_map.erase(i);
    depot.set.erase({i});
  }
}

[[gnu::noinline]] void fill_the_rest(Depot& depot) {
  depot.unique = std::make_unique<Unique>();
  depot.shared.reset(new Shared);
  const auto ring = std::make_shared<Ring>();
  ring->other = std::make_shared<Ring>(Ring{ring});
  depot.watched = ring;
  depot.expired = std::make_shared<Expired>();
  depot.callback = [captured = std::make_shared<Captured>(), more = 3L] { return captured->id + more; };
  depot.optional = new Optional;
  depot.variant = new Alternative;
  depot.right = new Diamond;
  for (int i = 0; i < 3; ++i) depot.popped.push_back(new Popped);
  escape(depot.popped.data());
  depot.popped.pop_back();  // a leak, though the vector's memory still has the pointer
  t_own = new OfThread;
}

[[gnu::noinline]] void scrub_stack() {
  char frames[1 << 14] = {};
  escape(frames);
}

}  // namespace

int main(int argc, char** /*argv*/) {
  std::vector<OfFrame> in_frame(5);
  escape(&in_frame);
  fill_containers(g_depot);
  fill_the_rest(g_depot);
  scrub_stack();
  if (argc > 1) std::abort();
  char byte = '\n';
  if (write(STDOUT_FILENO, &byte, 1) == 1) {
    while (read(STDIN_FILENO, &byte, 1) > 0) {
    }
  }
  escape(&in_frame);
}
