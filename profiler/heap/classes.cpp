#include "profiler/heap/classes.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <numeric>

namespace gyre::heap {
namespace {

bool is_named_by_itself(const std::string& type, Grouping grouping) {
  if (grouping == Grouping::kByClass) return type == "object" || type == "native";
  return !is_named_by_contents(type);
}

}  // namespace

bool is_named_by_contents(const std::string& type) {
  return type.ends_with("string") || type == "String" || type == "jl_sym_t" || type == "jl_datatype_t";
}

Classes::Classes(const Graph& graph, Grouping grouping) : class_of_(graph.node_count(), kNone) {
  absl::flat_hash_map<std::string, uint32_t> index_of_name;  // Julia repeats its strings
  const auto class_named = [&](const std::string& name) {
    const auto [entry, added] = index_of_name.try_emplace(name, size());
    if (added) names_.push_back(name);
    return entry->second;
  };
  std::vector<bool> named_by_itself;
  named_by_itself.reserve(graph.type_names.size());
  for (const std::string& type : graph.type_names)
    named_by_itself.push_back(is_named_by_itself(type, grouping));

  std::vector<uint32_t> of_string(graph.strings.size(), kNone);
  std::vector<uint32_t> of_type(graph.type_names.size(), kNone);
  for (const uint32_t node : graph.nodes()) {
    if (is_synthetic(graph, node)) continue;
    const bool own = named_by_itself[graph.node_type[node]];
    uint32_t& known = own ? of_string[graph.node_name[node]] : of_type[graph.node_type[node]];
    if (known == kNone)
      known = class_named(own ? std::string(graph.name_of(node)) : '(' + graph.type_of(node) + ')');
    class_of_[node] = known;
  }
  list_instances();
}

void Classes::list_instances() {
  first_instance_.resize(size() + 1);
  for (const uint32_t index : class_of_) {
    if (index != kNone) ++first_instance_[index + 1];
  }
  std::partial_sum(first_instance_.begin(), first_instance_.end(), first_instance_.begin());
  instances_.resize(first_instance_.back());
  std::vector<uint32_t> next_place = first_instance_;
  for (uint32_t node = 0; node < class_of_.size(); ++node) {
    if (class_of_[node] != kNone) instances_[next_place[class_of_[node]]++] = node;
  }
}

uint32_t Classes::find(std::string_view name) const {
  const auto found = std::ranges::find(names_, name);
  return found == names_.end() ? kNone : found - names_.begin();
}

}  // namespace gyre::heap
