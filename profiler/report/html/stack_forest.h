#pragma once

#include "profiler/model/interner.h"
#include "profiler/report/selection/selection.h"

namespace gyre::report {

// The stacks that a page needs, both whole and folded, in the form that is smallest to store and quickest to
// add up. Stacks that differ only in their addresses, or in their thread, are one node. The nodes are in
// depth-first order, so a node's callees follow it without a gap.
class StackForest {
 public:
  struct Frame {
    uint32_t function;  // in `functions()`
    uint32_t line;
    uint32_t category;  // the profile's

    bool operator==(const Frame&) const = default;
    template <class Hash>
    friend Hash AbslHashValue(Hash hash, const Frame& frame) {
      return Hash::combine(std::move(hash), frame.function, frame.line, frame.category);
    }
  };
  struct Node {
    uint32_t depth = 0;
    uint32_t frame = 0;
    uint32_t folded = kNone;  // the node that it is charged to in the user's own code, if it has weight
  };

  StackForest(const Profile& profile, const Folding& folding, const std::vector<Weight>& weights);

  // Their indexes in the profile.
  const std::vector<uint32_t>& functions() const { return functions_.values(); }
  const std::vector<Frame>& frames() const { return frames_.values(); }
  // The first is the root. It has no frame, and is the only one of depth 0.
  const std::vector<Node>& nodes() const { return nodes_; }
  // Takes the stack of one of the weights.
  uint32_t node_of(uint32_t stack) const { return node_of_stack_[stack]; }

 private:
  model::Interner<uint32_t> functions_;
  model::Interner<Frame> frames_;
  std::vector<Node> nodes_;
  std::vector<uint32_t> node_of_stack_;
};

}  // namespace gyre::report
