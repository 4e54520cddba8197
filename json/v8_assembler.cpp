#include "json/v8_assembler.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

namespace gyre::json {
namespace {

EdgeType edge_type_named(std::string_view name, bool julia) {
  const auto* known = std::ranges::find(kEdgeTypeNames, name);
  if (known == std::end(kEdgeTypeNames)) return EdgeType::kInternal;
  const auto type = static_cast<EdgeType>(known - std::begin(kEdgeTypeNames));
  return julia && type == EdgeType::kHidden ? EdgeType::kInternal : type;  // Julia's have names
}

// Old versions of V8 use two types of node that their list of types stops short of. Adds the next of them.
bool add_unlisted_type(std::vector<std::string>& types) {
  constexpr size_t kListed = 12;
  constexpr std::string_view kUnlisted[] = {"symbol", "simd value"};
  const size_t next = types.size() - kListed;
  if (next >= std::size(kUnlisted) || types[kListed - 1] != "sliced string") return false;
  types.emplace_back(kUnlisted[next]);
  return true;
}

// Too large a string index stays too large, and is refused with the others.
uint32_t saturate(uint64_t value) { return std::min<uint64_t>(value, UINT32_MAX); }

}  // namespace

V8Assembler::V8Assembler(std::string path, V8Header header, HeapGraph& graph)
    : path_(std::move(path)), header_(std::move(header)), graph_(graph) {
  if (!header_.node_count || !header_.edge_count) reject("it has no node_count or no edge_count");
  if (std::max(*header_.node_count, *header_.edge_count) > HeapGraph::kMaxCount) {
    reject("it counts more than {} nodes or edges", HeapGraph::kMaxCount);
  }
  const auto node_field = [&](std::string_view name) { return column("node_fields", name); };
  const auto edge_field = [&](std::string_view name) { return column("edge_fields", name); };
  node_columns_ = {node_field("type"),
                   node_field("name"),
                   node_field("id"),
                   node_field("self_size"),
                   node_field("edge_count"),
                   column_if_any("node_fields", "trace_node_id"),
                   column_if_any("node_fields", "unused_size")};
  edge_columns_ = {edge_field("type"), edge_field("name_or_index"), edge_field("to_node")};
  node_.values.resize(list("node_fields").size());
  edge_.values.resize(list("edge_fields").size());
  graph_.type_names = list("node_types");
  for (const std::string& name : list("edge_types")) {
    edge_types_.push_back(edge_type_named(name, header_.julia));
  }
}

const std::vector<std::string>& V8Assembler::list(const std::string& name) const {
  const auto found = header_.lists.find(name);
  if (found == header_.lists.end()) reject("it has no meta.{}", name);
  return found->second;
}

std::optional<size_t> V8Assembler::column_if_any(const std::string& list_name, std::string_view field) const {
  const auto& fields = list(list_name);
  const auto found = std::ranges::find(fields, field);
  return found == fields.end() ? std::nullopt : std::optional<size_t>(found - fields.begin());
}

size_t V8Assembler::column(const std::string& list_name, std::string_view field) const {
  const auto found = column_if_any(list_name, field);
  if (!found) reject("meta.{} lacks \"{}\"", list_name, field);
  return *found;
}

void V8Assembler::add_node() {
  node_.next = 0;
  const auto& row = node_.values;
  const uint32_t node = graph_.node_count();
  if (node == *header_.node_count) reject("it has more nodes than its node_count of {}", node);
  while (row[node_columns_.type] >= graph_.type_names.size()) {
    if (!add_unlisted_type(graph_.type_names)) reject("the type of node {} is out of range", node);
  }
  if (row[node_columns_.edge_count] > *header_.edge_count - graph_.first_edge.back()) {
    reject("its nodes own more edges than its edge_count of {}", *header_.edge_count);
  }
  graph_.node_type.push_back(row[node_columns_.type]);
  graph_.node_name.push_back(saturate(row[node_columns_.name]));
  graph_.node_id.push_back(row[node_columns_.id]);
  graph_.node_size.push_back(row[node_columns_.size]);
  graph_.first_edge.push_back(graph_.first_edge.back() + row[node_columns_.edge_count]);
  if (node_columns_.unused)
    graph_.node_unused.push_back(std::min(row[*node_columns_.unused], row[node_columns_.size]));
  if (node_columns_.trace && row[*node_columns_.trace] != 0) {
    graph_.node_trace.resize(node + 1);
    graph_.node_trace[node] = saturate(row[*node_columns_.trace]);
  }
}

void V8Assembler::add_edge() {
  edge_.next = 0;
  const auto& row = edge_.values;
  const uint32_t edge = graph_.edge_count();
  if (edge == *header_.edge_count) reject("it has more edges than its edge_count of {}", edge);
  if (row[edge_columns_.type] >= edge_types_.size()) {
    reject("the type of edge {} is out of range", edge);
  }
  const uint64_t offset = row[edge_columns_.target];
  const uint64_t target = offset / node_.values.size();
  if (target >= *header_.node_count || offset % node_.values.size() != 0) {
    reject("edge {} points to {}, which is out of range or not the start of a node", edge, offset);
  }
  graph_.edge_type.push_back(edge_types_[row[edge_columns_.type]]);
  graph_.edge_name.push_back(saturate(row[edge_columns_.name]));
  graph_.edge_target.push_back(target);
}

void V8Assembler::finish(const std::vector<uint64_t>& trace_functions,
                         const std::vector<uint64_t>& trace_tree) {
  check_counts();
  check_names();
  if (trace_tree.empty()) {
    graph_.node_trace = {};
  } else {
    add_traces(trace_functions, trace_tree);
  }
}

void V8Assembler::check_counts() const {
  if (node_.next != 0 || graph_.node_count() != *header_.node_count) {
    reject("its node_count is {}, but it has {} nodes", *header_.node_count, graph_.node_count());
  }
  if (edge_.next != 0 || graph_.edge_count() != *header_.edge_count) {
    reject("its edge_count is {}, but it has {} edges", *header_.edge_count, graph_.edge_count());
  }
  if (graph_.first_edge.back() != graph_.edge_count()) {
    reject("it has {} edges, but its nodes own {}", graph_.edge_count(), graph_.first_edge.back());
  }
  if (graph_.node_count() == 0) reject("it has no root node");
  uint64_t room = INT64_MAX;
  for (const uint64_t size : graph_.node_size) {
    if (size > room) reject("its sizes add up to more than any memory");
    room -= size;
  }
}

void V8Assembler::check_names() const {
  const uint32_t strings = graph_.strings.size();
  for (const uint32_t node : graph_.nodes()) {
    if (graph_.node_name[node] < strings) continue;
    reject("the name of node {} is out of range: there are {} strings", node, strings);
  }
  for (const uint32_t edge : Indices{0, graph_.edge_count()}) {
    if (is_numbered(graph_.edge_type[edge]) || graph_.edge_name[edge] < strings) continue;
    reject("the name of edge {} is out of range: there are {} strings", edge, strings);
  }
}

// A trace node is a run of numbers, followed by its children in brackets.
void V8Assembler::add_traces(const std::vector<uint64_t>& functions, const std::vector<uint64_t>& tree) {
  const size_t function_width = list("trace_function_info_fields").size();
  const size_t name_column = column("trace_function_info_fields", "name");
  const auto file_column = column_if_any("trace_function_info_fields", "script_name");
  const auto line_column = column_if_any("trace_function_info_fields", "line");
  const size_t id_column = column("trace_node_fields", "id");
  const size_t function_column = column("trace_node_fields", "function_info_index");

  absl::flat_hash_map<uint64_t, uint32_t> index_of_id;
  std::vector<uint32_t> callers;
  std::vector<uint64_t> row;
  for (const uint64_t value : tree) {
    if (value == kClose) {
      if (callers.empty()) reject("its trace tree is malformed");
      callers.pop_back();
    } else if (value != kOpen) {
      row.push_back(value);
    } else {
      if (row.size() <= std::max(id_column, function_column)) reject("its trace tree is malformed");
      const uint64_t function = row[function_column];
      if (function >= functions.size() / function_width ||
          functions[function * function_width + name_column] >= graph_.strings.size()) {
        reject("a function of its trace tree is out of range");
      }
      const auto index = static_cast<uint32_t>(graph_.traces.size());
      const uint64_t* fields = &functions[function * function_width];
      TraceNode& trace = graph_.traces.emplace_back(
          TraceNode{saturate(fields[name_column]), callers.empty() ? 0 : callers.back()});
      if (file_column && line_column && fields[*line_column] != 0 &&
          fields[*file_column] < graph_.strings.size()) {
        trace.file = saturate(fields[*file_column]);
        trace.line = saturate(fields[*line_column]);
      }
      index_of_id[row[id_column]] = index;
      callers.push_back(index);
      row.clear();
    }
  }
  if (graph_.traces.empty()) reject("its trace tree is malformed");
  graph_.node_trace.resize(graph_.node_count());
  for (uint32_t& trace : graph_.node_trace) {
    if (trace == 0) continue;
    const auto found = index_of_id.find(trace);
    if (found == index_of_id.end()) reject("trace node {} is out of range", trace);
    trace = found->second;
  }
}

}  // namespace gyre::json
