#include "json/v8_snapshot.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <span>
#include <tuple>

#include "json/writer.h"

namespace gyre::json {
namespace {

// The last is gyre's own, and is left out of a graph that has none. Other readers skip it.
constexpr std::string_view kNodeFields[] = {"type",       "name",          "id",           "self_size",
                                            "edge_count", "trace_node_id", "detachedness", "unused_size"};

using Function = std::tuple<uint32_t, uint32_t, uint32_t>;  // a name, a file and a line

Function function_of(const TraceNode& trace) { return {trace.function, trace.file, trace.line}; }

// DevTools finds the sections by searching for their keys, in the order in which V8 writes them.
class SnapshotWriter {
 public:
  SnapshotWriter(const HeapGraph& graph, const Sink& sink)
      : graph_(graph),
        out_(sink),
        node_fields_(kNodeFields, std::size(kNodeFields) - (graph.node_unused.empty() ? 1 : 0)) {
    for (const TraceNode& trace : graph.traces) {
      const bool added = function_index_.try_emplace(function_of(trace), functions_.size()).second;
      if (added) functions_.push_back(function_of(trace));
    }
  }

  void write() {
    out_.object([&] {
      out_.key("snapshot").object([&] { header(); });
      out_.key("nodes").array([&] { nodes(); });
      out_.key("edges").array([&] { edges(); });
      out_.key("trace_function_infos").array([&] { functions(); });
      out_.key("trace_tree").array([&] { trace_tree(); });
      out_.key("samples").row();
      out_.key("locations").row();
      out_.key("strings").array([&] {
        for (const uint32_t index : Indices{0, graph_.strings.size()}) out_.value(graph_.strings[index]);
        out_.value("");  // the script of a function that has no line
      });
    });
  }

 private:
  void numbers(std::initializer_list<uint64_t> values) {
    for (const uint64_t value : values) out_.value(value);
  }

  void header() {
    out_.key("meta").object([&] {
      out_.key("node_fields").list(node_fields_);
      out_.key("node_types").array([&] {
        out_.list(graph_.type_names);
        out_.value("string");
        for (size_t field = 2; field < node_fields_.size(); ++field) out_.value("number");
      });
      out_.key("edge_fields").row("type", "name_or_index", "to_node");
      out_.key("edge_types").array([&] {
        out_.list(kEdgeTypeNames);
        for (const char* kind : {"string_or_number", "node"}) out_.value(kind);
      });
      out_.key("trace_function_info_fields")
          .row("function_id", "name", "script_name", "script_id", "line", "column");
      out_.key("trace_node_fields").row("id", "function_info_index", "count", "size", "children");
      out_.key("sample_fields").row("timestamp_us", "last_assigned_id");
      out_.key("location_fields").row("object_index", "script_id", "line", "column");
    });
    out_.member("node_count", graph_.node_count());
    out_.member("edge_count", graph_.edge_count());
    out_.member("trace_function_count", functions_.size());
  }

  // A trace node's id is its index and one, since 0 means none.
  void nodes() {
    const bool renumber = std::ranges::max(graph_.node_id) > UINT32_MAX;
    for (const uint32_t node : graph_.nodes()) {
      const uint32_t trace = graph_.node_trace.empty() ? 0 : graph_.node_trace[node];
      numbers({graph_.node_type[node], graph_.node_name[node], renumber ? node + 1 : graph_.node_id[node],
               graph_.node_size[node], graph_.edges_of(node).size(), trace == 0 ? 0 : trace + 1, 0});
      if (!graph_.node_unused.empty()) out_.value(graph_.node_unused[node]);
    }
  }

  void edges() {
    for (const uint32_t edge : Indices{0, graph_.edge_count()}) {
      numbers({static_cast<uint64_t>(graph_.edge_type[edge]), graph_.edge_name[edge],
               graph_.edge_target[edge] * node_fields_.size()});
    }
  }

  void functions() {
    for (size_t index = 0; index < functions_.size(); ++index) {
      const auto [name, file, line] = functions_[index];
      numbers({index, name, line == 0 ? graph_.strings.size() : file, 0, line, 0});
    }
  }

  struct TraceTotals {
    uint64_t count = 0;
    uint64_t size = 0;
    std::vector<uint32_t> callees;
  };

  void trace_tree() {
    if (graph_.traces.empty()) return;
    std::vector<TraceTotals> totals(graph_.traces.size());
    for (const uint32_t node : graph_.nodes()) {
      if (graph_.node_trace[node] == 0) continue;
      ++totals[graph_.node_trace[node]].count;
      totals[graph_.node_trace[node]].size += graph_.node_size[node];
    }
    for (uint32_t trace = 1; trace < totals.size(); ++trace) {
      totals[graph_.traces[trace].caller].callees.push_back(trace);
    }
    trace_node(0, totals);
  }

  // Recurses as deep as a stack is, which the reader and the capture both limit.
  void trace_node(uint32_t trace, const std::vector<TraceTotals>& totals) {
    const TraceTotals& own = totals[trace];
    numbers({trace + 1, function_index_.at(function_of(graph_.traces[trace])), own.count, own.size});
    out_.array([&] {
      for (const uint32_t callee : own.callees) trace_node(callee, totals);
    });
  }

  const HeapGraph& graph_;
  Writer out_;
  const std::span<const std::string_view> node_fields_;
  std::vector<Function> functions_;
  absl::flat_hash_map<Function, uint32_t> function_index_;
};

}  // namespace

void write_v8_snapshot(const HeapGraph& graph, const Sink& sink) { SnapshotWriter(graph, sink).write(); }

}  // namespace gyre::json
