
#include "profiler/heap/formats/binary_input.h"
#include "profiler/heap/graph_builder.h"

namespace gyre::heap {
namespace {

enum Tag : uint8_t { kRoot, kSize, kClassName, kPush, kPop };
constexpr uint32_t kNull = 0;
// Five zeros are a null root, so any run of zeros would otherwise be a valid dump.
constexpr uint32_t kMaxNullRootsInARow = 1'000'000;

// Objects are numbered from 1 in the order of their first visit, as the builder numbers its nodes.
class AvianReader {
 public:
  AvianReader(BinaryInput& input, uint64_t word_size) : input_(input), word_size_(word_size) {}

  Graph read() {
    for (uint8_t previous = kRoot; !input_.at_end();) {
      const uint8_t tag = input_.byte();
      if (tag == kRoot) {
        previous = start_walk();
      } else if (tag == kPush) {
        previous = push();
      } else if (tag == kClassName && previous == kSize) {
        objects_.back().name_as_class = builder_.intern(input_.text(input_.big_endian_32()));
        previous = tag;
      } else if (tag == kPop && path_.size() > 1) {
        path_.pop_back();
        previous = tag;
      } else {
        reject(fmt::format("a record with tag {} is out of place", tag));
      }
    }
    if (path_.size() > 1) input_.truncated("it ends inside a walk");
    name_objects();
    return builder_.finish();
  }

 private:
  struct Object {
    uint32_t class_object = kNull;
    uint32_t name_as_class = kNone;
  };
  struct Visit {
    uint32_t object;
    bool first;
    uint32_t children = 0;
  };

  [[noreturn]] void reject(const std::string& problem) const {
    input_.reject(fmt::format("{}, at byte {}", problem, input_.offset()));
  }

  // These return the tag of the last record that they read.
  Tag start_walk() {
    if (path_.size() > 1) reject("a root is inside another's walk");
    path_.clear();
    const Visit root = enter();
    if (root.object != kNull) builder_.add_edge(GraphBuilder::kRoot, EdgeType::kElement, roots_, root.object);
    ++roots_;
    null_roots_ = root.object == kNull ? null_roots_ + 1 : 0;
    if (null_roots_ > kMaxNullRootsInARow)
      reject(fmt::format("a run of zeros is past the limit of {} null roots", kMaxNullRootsInARow));
    return root.first ? kSize : kRoot;
  }

  Tag push() {
    if (path_.empty() || !path_.back().first) reject("an object has children after its first visit");
    const uint32_t owner = path_.back().object;
    const uint32_t index = path_.back().children++;
    const Visit child = enter();
    if (child.object == kNull) return kPush;
    if (index == 0) {
      objects_[owner].class_object = child.object;
      builder_.add_edge(owner, EdgeType::kInternal, class_edge_, child.object);
    } else {
      builder_.add_edge(owner, EdgeType::kElement, index, child.object);
    }
    return child.first ? kSize : kPush;
  }

  Visit enter() {
    const uint32_t object = input_.big_endian_32();
    if (object > objects_.size()) {
      reject(fmt::format("object {} is out of range: the next new one is {}", object, objects_.size()));
    }
    const bool first = object == objects_.size();
    if (first) {
      if (input_.byte() != kSize) reject(fmt::format("object {} has no size", object));
      builder_.add_node(GraphBuilder::NodeType::kObject, 0, input_.big_endian_32() * word_size_);
      objects_.emplace_back();
    }
    return path_.emplace_back(Visit{object, first});
  }

  void name_objects() {
    const uint32_t unnamed = builder_.intern("(unnamed class)");
    for (uint32_t object = 1; object < objects_.size(); ++object) {
      const uint32_t name = objects_[objects_[object].class_object].name_as_class;
      builder_.graph().node_name[object] = name == kNone ? unnamed : name;
    }
  }

  BinaryInput& input_;
  uint64_t word_size_;
  GraphBuilder builder_;
  uint32_t class_edge_ = builder_.intern("class");
  std::vector<Object> objects_{1};  // null comes first
  std::vector<Visit> path_;
  uint32_t roots_ = 0;
  uint32_t null_roots_ = 0;  // since the last root that was not null
};

}  // namespace

Graph read_avian_dump(BinaryInput& input, uint64_t word_size) { return AvianReader(input, word_size).read(); }

}  // namespace gyre::heap
