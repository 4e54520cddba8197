#include "tests/ordering/explorer.h"

#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "tests/ordering/hooks.h"
#include "tests/ordering/weak_memory.h"

namespace gyre::ordering {
namespace {

// The choices of the present execution. The next one repeats them up to the last that has another option.
class Choices {
 public:
  size_t choose(size_t options) {
    if (options == 1) return 0;
    if (next_ == path_.size()) path_.push_back({0, options});
    return path_[next_++].taken;
  }

  // False if that was the last execution.
  bool advance() {
    next_ = 0;
    while (!path_.empty() && ++path_.back().taken == path_.back().options) path_.pop_back();
    return !path_.empty();
  }

 private:
  struct Choice {
    size_t taken;
    size_t options;
  };

  std::vector<Choice> path_;
  size_t next_ = 0;
};

alignas(16) char stacks[kMostThreads][512 << 10];

class Execution {
 public:
  Execution(Choices& choices, const std::set<Site>& weakened, std::set<Site>& ordered_sites)
      : choices_(choices), weakened_(weakened), ordered_sites_(ordered_sites) {}

  void run(std::initializer_list<std::function<void()>> bodies);
  uint64_t perform(const Operation& operation);
  void fence(std::memory_order order, Site site) { memory_.fence(running_, order_at(site, order)); }
  void access_plainly(uintptr_t address, size_t size, bool is_write) {
    if (!memory_.access_plainly(running_, address, size, is_write)) fail("a data race");
  }

  void fail(const char* failure) { failure_ = failure_ != nullptr ? failure_ : failure; }
  const char* failure() const { return failure_; }
  // False if a load has waited in vain, or the seq_cst accesses have no order.
  bool is_possible() const { return is_possible_; }

 private:
  struct Thread {
    const std::function<void()>* body = nullptr;  // null once it has ended
    std::optional<size_t> awaited_object;
    size_t awaited_store = 0;
    ucontext_t context;
  };

  static void enter_thread();
  bool can_run(const Thread& thread) const {
    return thread.body != nullptr &&
           (!thread.awaited_object || memory_.has_store_since(*thread.awaited_object, thread.awaited_store));
  }
  std::memory_order order_at(Site site, std::memory_order order);
  size_t choose_store(const WeakMemory::Access& access, bool is_update);

  Choices& choices_;
  const std::set<Site>& weakened_;
  std::set<Site>& ordered_sites_;
  WeakMemory memory_;
  std::array<Thread, kMostThreads> threads_;
  size_t running_ = 0;
  ucontext_t scheduler_;
  const char* failure_ = nullptr;
  bool is_possible_ = false;
};

Execution* execution = nullptr;
// False within the explorer too, which may share instrumented templates with the scenarios.
bool is_in_thread = false;

class ScopedExplorer {
 public:
  ScopedExplorer() { is_in_thread = false; }
  ~ScopedExplorer() { is_in_thread = true; }
};

void Execution::enter_thread() {
  Thread& thread = execution->threads_[execution->running_];
  is_in_thread = true;
  (*thread.body)();
  is_in_thread = false;
  thread.body = nullptr;
}

void Execution::run(std::initializer_list<std::function<void()>> bodies) {
  for (size_t index = 0; index < bodies.size(); ++index) {
    Thread& thread = threads_.at(index);
    thread.body = bodies.begin() + index;
    getcontext(&thread.context);
    thread.context.uc_stack = {stacks[index], 0, sizeof stacks[index]};
    thread.context.uc_link = &scheduler_;
    makecontext(&thread.context, enter_thread, 0);
  }
  for (;;) {
    running_ =
        std::ranges::find_if(threads_, [&](const Thread& each) { return can_run(each); }) - threads_.begin();
    if (running_ == kMostThreads) break;
    swapcontext(&scheduler_, &threads_[running_].context);
  }
  is_possible_ = std::ranges::none_of(threads_, &Thread::body) && memory_.has_total_order();
  memory_.write_back();
}

std::memory_order Execution::order_at(Site site, std::memory_order order) {
  if (order == std::memory_order_relaxed) return order;
  ordered_sites_.insert(site);
  if (!weakened_.contains(site)) return order;
  return order == std::memory_order_seq_cst ? std::memory_order_acq_rel : std::memory_order_relaxed;
}

// Picks one of the stores that exist, or lets the other threads run and then picks among their new ones.
size_t Execution::choose_store(const WeakMemory::Access& access, bool is_update) {
  Thread& thread = threads_[running_];
  for (size_t since = 0;; since = thread.awaited_store) {
    const std::vector<size_t> places =
        is_update ? memory_.followable(access, since) : memory_.readable(access, since);
    const bool others_can_run = std::ranges::any_of(
        threads_, [&](const Thread& other) { return &other != &thread && can_run(other); });
    if (!places.empty()) {
      const size_t choice = choices_.choose(places.size() + others_can_run);
      if (choice < places.size()) return places[choice];
    }
    thread.awaited_object = access.object;
    thread.awaited_store = memory_.store_count();
    swapcontext(&thread.context, &scheduler_);
    thread.awaited_object.reset();
  }
}

uint64_t Execution::perform(const Operation& operation) {
  const WeakMemory::Access access{running_, memory_.object_at(operation.address, operation.size),
                                  order_at(operation.site, operation.order)};
  if (operation.kind == Operation::kLoad) return memory_.load(access, choose_store(access, false));
  if (operation.kind == Operation::kAdd)
    return memory_.fetch_add(access, choose_store(access, true), operation.operand);
  const std::vector<size_t> places = memory_.followable(access, 0);
  memory_.store(access, places[choices_.choose(places.size())], operation.operand);
  return 0;
}

uint64_t perform_on_real_memory(const Operation& operation) {
  uint64_t old = 0;
  std::memcpy(&old, operation.address, operation.size);
  const uint64_t value = operation.operand + (operation.kind == Operation::kStore ? 0 : old);
  if (operation.kind != Operation::kLoad) std::memcpy(operation.address, &value, operation.size);
  return old;
}

}  // namespace

uint64_t on_atomic(const Operation& operation) {
  if (!is_in_thread) return perform_on_real_memory(operation);
  const ScopedExplorer scope;
  return execution->perform(operation);
}

void on_fence(std::memory_order order, Site site) {
  if (!is_in_thread) return;
  const ScopedExplorer scope;
  execution->fence(order, site);
}

void on_plain_access(const void* address, size_t size, bool is_write) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  if (!is_in_thread || start - reinterpret_cast<uintptr_t>(stacks) < sizeof stacks) return;
  const ScopedExplorer scope;
  execution->access_plainly(start, size, is_write);
}

void run_threads(std::initializer_list<std::function<void()>> threads) { execution->run(threads); }

void require(bool condition, const char* otherwise) {
  if (!condition) execution->fail(otherwise);
}

Outcome explore(const Scenario& scenario, const std::set<Site>& weakened) {
  Outcome outcome;
  Choices choices;
  do {
    Execution present(choices, weakened, outcome.ordered_sites);
    execution = &present;
    scenario.run();
    execution = nullptr;
    if (!present.is_possible()) continue;
    ++outcome.executions;
    if (present.failure() != nullptr) outcome.failure = present.failure();
  } while (outcome.failure.empty() && choices.advance());
  return outcome;
}

}  // namespace gyre::ordering
