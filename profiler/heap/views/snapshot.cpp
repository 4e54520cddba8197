#include "profiler/heap/views/snapshot.h"

#include <fmt/format.h>

#include "profiler/heap/chains.h"
#include "profiler/heap/v8_rules.h"

namespace gyre::heap {
namespace {

constexpr size_t kLongestDescription = 60;

}  // namespace

Snapshot::Snapshot(Graph read, Grouping grouping) : graph(std::move(read)), classes(graph, grouping) {}

const ShortestPaths& Snapshot::paths() const {
  if (!paths_) paths_.emplace(graph, holding_edges(graph));
  return *paths_;
}

std::string Snapshot::describe(uint32_t node) const {
  const std::string_view class_name = display_name(graph, classes, node);
  const std::string_view name = graph.name_of(node);
  if (name.empty() || name == class_name) return std::string(class_name);
  return fmt::format("{} {}{}", class_name, name.substr(0, kLongestDescription),
                     name.size() > kLongestDescription ? "..." : "");
}

}  // namespace gyre::heap
