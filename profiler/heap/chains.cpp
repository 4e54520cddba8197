#include "profiler/heap/chains.h"

#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>

#include <algorithm>
#include <cctype>
#include <tuple>

namespace gyre::heap {
namespace {

// V8 names the slots of its hash tables and the pairs of a WeakMap by strings that begin with an index.
std::string_view name_in_shape(const Graph& graph, uint32_t edge) {
  if (edge == kNone || is_numbered(graph.edge_type[edge])) return {};
  const std::string_view name = graph.strings[graph.edge_name[edge]];
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) ? std::string_view() : name;
}

// A native block with no type is named like "264 bytes held by Cache".
std::string_view without_size(std::string_view name) {
  const size_t rest = name.find_first_not_of("0123456789");
  return rest != name.npos && name.substr(rest).starts_with(" bytes") ? name.substr(rest) : name;
}

}  // namespace

std::string_view display_name(const Graph& graph, const Classes& classes, uint32_t node) {
  if (classes.of(node) != kNone) return classes.name(classes.of(node));
  return graph.name_of(node).empty() ? "(root)" : graph.name_of(node);
}

Chains::Chains(const Graph& graph, const Classes& classes, const ShortestPaths& paths, Sizes sizes)
    : graph_(graph), classes_(classes), paths_(paths), sizes_(sizes), place_(graph.node_count(), kNone) {}

void Chains::store(uint32_t leaf) {
  std::vector<uint32_t> fresh;
  for (uint32_t node = leaf; node != kNone && place_[node] == kNone; node = paths_.parent[node]) {
    fresh.push_back(node);
  }
  for (; !fresh.empty(); fresh.pop_back()) {
    edges_.push_back(extend(fresh.back()));
    place_[fresh.back()] = edges_.size() - 1;
  }
}

Chains::StoredEdge Chains::extend(uint32_t node) const {
  const uint32_t parent = paths_.parent[node];
  std::string_view name = display_name(graph_, classes_, node);
  if (sizes_ == Sizes::kIgnored) name = without_size(name);
  const StoredEdge above = parent == kNone ? StoredEdge{0, kNone, 0, kNone} : stored(parent);
  const bool is_root = node == 0 || (!paths_.leaked[node] && above.length == 0 && is_synthetic(graph_, node));
  if (is_root) return {absl::HashOf(name), node, 0, kNone};
  return {absl::HashOf(above.shape, name, name_in_shape(graph_, paths_.parent_edge[node])), above.root,
          above.length + 1, above.length < kKeptAtEachEnd ? node : above.head_end};
}

std::vector<ChainGroup> Chains::merge(std::span<const uint32_t> objects) {
  std::vector<ChainGroup> groups;
  absl::flat_hash_map<uint64_t, uint32_t> group_of_shape;
  const auto has_stack = [&](uint32_t node) {
    return !graph_.node_trace.empty() && graph_.node_trace[node] != 0;
  };
  for (const uint32_t object : objects) {
    store(object);
    const StoredEdge& last = stored(object);
    const auto [entry, added] = group_of_shape.try_emplace(last.shape, groups.size());
    if (added) groups.push_back({.shape = last.shape, .example = object, .length = last.length});
    ChainGroup& group = groups[entry->second];
    ++group.count;
    group.bytes += graph_.node_size[object];
    if (has_stack(object) && !has_stack(group.example)) group.example = object;
  }
  std::ranges::sort(groups, [](const ChainGroup& a, const ChainGroup& b) {
    return std::tie(b.count, a.length, a.example) < std::tie(a.count, b.length, b.example);
  });
  return groups;
}

std::string_view Chains::root(uint32_t object) const {
  const uint32_t root = stored(object).root;
  return root == kNone ? kLeaked : display_name(graph_, classes_, root);
}

void Chains::append_backwards(uint32_t node, uint32_t count, std::vector<Step>& steps) const {
  for (; count > 0; --count, node = paths_.parent[node]) steps.push_back({node, paths_.parent_edge[node]});
}

std::vector<Step> Chains::steps(uint32_t object) const {
  const StoredEdge& last = stored(object);
  std::vector<Step> steps;
  if (last.length <= 2 * kKeptAtEachEnd) {
    append_backwards(object, last.length, steps);
  } else {
    append_backwards(object, kKeptAtEachEnd, steps);
    steps.push_back({.skipped = last.length - 2 * kKeptAtEachEnd});
    append_backwards(last.head_end, kKeptAtEachEnd, steps);
  }
  std::ranges::reverse(steps);
  return steps;
}

}  // namespace gyre::heap
