#include "profiler/heap/views/snapshot.h"

#include "platform/error.h"
#include "platform/text.h"
#include "profiler/heap/chains.h"
#include "profiler/heap/v8_rules.h"

namespace gyre::heap {
namespace {

constexpr size_t kLongestDescription = 60;
constexpr int kMostSuggestions = 5;

std::string similar_classes(const Classes& classes, const std::string& name) {
  std::string list;
  for (uint32_t index = 0, found = 0; index < classes.size() && found < kMostSuggestions; ++index) {
    if (classes.name(index).find(name) == std::string::npos) continue;
    list += fmt::format("{} '{}'", found++ == 0 ? "; there is" : ",", printable(classes.name(index)));
  }
  return list;
}

}  // namespace

Snapshot::Snapshot(Graph read, Grouping grouping) : graph(std::move(read)), classes(graph, grouping) {}

const ShortestPaths& Snapshot::paths() const {
  if (!paths_) paths_.emplace(graph, holding_edges(graph));
  return *paths_;
}

std::vector<uint32_t> Snapshot::objects_named(const std::string& name) const {
  if (const uint32_t index = classes.find(name); index != kNone) {
    return {classes.instances(index).begin(), classes.instances(index).end()};
  }
  std::vector<uint32_t> named;
  for (const uint32_t node : graph.nodes()) {
    if (graph.name_of(node) != name || classes.of(node) == kNone) continue;
    if (!is_named_by_contents(graph.type_of(node))) named.push_back(node);
  }
  if (named.empty())
    fail("no object is of the class '{}'{}", printable(name), similar_classes(classes, name));
  return named;
}

std::string Snapshot::describe(uint32_t node) const {
  const std::string_view class_name = display_name(graph, classes, node);
  const std::string_view name = graph.name_of(node);
  if (name.empty() || name == class_name) return std::string(class_name);
  return fmt::format("{} {}{}", class_name, name.substr(0, kLongestDescription),
                     name.size() > kLongestDescription ? "..." : "");
}

}  // namespace gyre::heap
