#include "profiler/report/html/stack_forest.h"

namespace gyre::report {
namespace {

struct ParentAndFrame {
  uint32_t parent, frame;

  bool operator==(const ParentAndFrame&) const = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const ParentAndFrame& link) {
    return Hash::combine(std::move(hash), link.parent, link.frame);
  }
};

// The place of each node in depth-first order. The root is first, and every parent comes before its children.
std::vector<uint32_t> depth_first_places(const std::vector<ParentAndFrame>& links) {
  std::vector<uint32_t> sizes(links.size(), 1);
  for (size_t node = links.size() - 1; node > 0; --node) sizes[links[node].parent] += sizes[node];
  std::vector<uint32_t> places(links.size());
  std::vector<uint32_t> next_child_place(links.size(), 1);
  for (size_t node = 1; node < links.size(); ++node) {
    places[node] = next_child_place[links[node].parent];
    next_child_place[links[node].parent] += sizes[node];
    next_child_place[node] = places[node] + 1;
  }
  return places;
}

}  // namespace

StackForest::StackForest(const Profile& profile, const Folding& folding, const std::vector<Weight>& weights)
    : node_of_stack_(profile.stacks.size()) {
  std::vector<bool> is_needed(profile.stacks.size());
  for (const Weight& weight : weights) {
    for (uint32_t stack : {weight.stack, folding.of(weight.stack)}) {
      for (; stack != kNone && !is_needed[stack]; stack = profile.stacks[stack].prefix)
        is_needed[stack] = true;
    }
  }

  model::Interner<ParentAndFrame> links;
  links.intern({kNone, kNone});
  for (uint32_t stack = 0; stack < is_needed.size(); ++stack) {
    if (!is_needed[stack]) continue;
    const auto [prefix, frame, category] = profile.stacks[stack];
    const uint32_t function = functions_.intern(profile.frames[frame].function);
    node_of_stack_[stack] = links.intern({prefix == kNone ? 0 : node_of_stack_[prefix],
                                          frames_.intern({function, profile.frames[frame].line, category})});
  }

  const std::vector<uint32_t> places = depth_first_places(links.values());
  nodes_.resize(links.size());
  for (uint32_t node = 1; node < links.size(); ++node)
    nodes_[places[node]] = {.depth = nodes_[places[links[node].parent]].depth + 1,
                            .frame = links[node].frame};
  for (uint32_t& node : node_of_stack_) node = places[node];
  for (const Weight& weight : weights)
    nodes_[node_of(weight.stack)].folded = node_of(folding.of(weight.stack));
}

}  // namespace gyre::report
