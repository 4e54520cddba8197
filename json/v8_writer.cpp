#include "json/v8_writer.h"

#include <absl/container/flat_hash_map.h>
#include <rapidjson/writer.h>

#include <algorithm>

#include "platform/text.h"

namespace gyre::json {
namespace {

constexpr std::string_view kNodeFields[] = {"type",       "name",          "id",          "self_size",
                                            "edge_count", "trace_node_id", "detachedness"};
constexpr std::string_view kEdgeFields[] = {"type", "name_or_index", "to_node"};
constexpr std::string_view kFunctionFields[] = {"function_id", "name", "script_name",
                                                "script_id",   "line", "column"};
constexpr std::string_view kTraceFields[] = {"id", "function_info_index", "count", "size", "children"};
constexpr std::string_view kSampleFields[] = {"timestamp_us", "last_assigned_id"};
constexpr std::string_view kLocationFields[] = {"object_index", "script_id", "line", "column"};

// RapidJSON's Stream concept, over a file.
class FileStream {
 public:
  using Ch = char;

  explicit FileStream(OutputFile& file) : file_(file) {}
  void Put(char byte) {
    buffer_[used_] = byte;
    if (++used_ == buffer_.size()) Flush();
  }
  void Flush() { file_.write({buffer_.data(), std::exchange(used_, 0)}); }

 private:
  OutputFile& file_;
  std::vector<char> buffer_ = std::vector<char>(1 << 16);
  size_t used_ = 0;
};

// DevTools finds the sections by searching for their keys, in the order in which V8 writes them.
class SnapshotWriter {
 public:
  SnapshotWriter(const HeapGraph& graph, OutputFile& file) : graph_(graph), stream_(file), out_(stream_) {
    for (const TraceNode& trace : graph.traces) {
      const bool added = function_index_.try_emplace(trace.function, functions_.size()).second;
      if (added) functions_.push_back(trace.function);
    }
  }

  void write() {
    out_.StartObject();
    header();
    array("nodes", [&] { nodes(); });
    array("edges", [&] { edges(); });
    array("trace_function_infos", [&] { functions(); });
    array("trace_tree", [&] { trace_tree(); });
    array("samples", [] {});
    array("locations", [] {});
    array("strings", [&] {
      for (const uint32_t index : Indices{0, graph_.strings.size()}) text(graph_.strings[index]);
      text("");  // the script of every function
    });
    out_.EndObject();
  }

 private:
  void text(std::string_view bytes) {
    const std::string valid = valid_utf8(bytes);
    out_.String(valid.data(), valid.size());
  }
  void texts(const auto& list) {
    out_.StartArray();
    for (const auto& each : list) text(each);
    out_.EndArray();
  }
  void numbers(std::initializer_list<uint64_t> values) {
    for (const uint64_t value : values) out_.Uint64(value);
  }
  void array(const char* key, const auto& write_items) {
    out_.Key(key);
    out_.StartArray();
    write_items();
    out_.EndArray();
  }
  void fields(const char* key, const auto& names) {
    out_.Key(key);
    texts(names);
  }
  void count(const char* key, uint64_t value) {
    out_.Key(key);
    out_.Uint64(value);
  }

  void header() {
    out_.Key("snapshot");
    out_.StartObject();
    out_.Key("meta");
    out_.StartObject();
    fields("node_fields", kNodeFields);
    array("node_types", [&] {
      texts(graph_.type_names);
      for (const char* kind : {"string", "number", "number", "number", "number", "number"}) text(kind);
    });
    fields("edge_fields", kEdgeFields);
    array("edge_types", [&] {
      texts(kEdgeTypeNames);
      for (const char* kind : {"string_or_number", "node"}) text(kind);
    });
    fields("trace_function_info_fields", kFunctionFields);
    fields("trace_node_fields", kTraceFields);
    fields("sample_fields", kSampleFields);
    fields("location_fields", kLocationFields);
    out_.EndObject();
    count("node_count", graph_.node_count());
    count("edge_count", graph_.edge_count());
    count("trace_function_count", functions_.size());
    out_.EndObject();
  }

  // A trace node's id is its index and one, since 0 means none.
  void nodes() {
    const bool renumber = std::ranges::max(graph_.node_id) > UINT32_MAX;
    for (const uint32_t node : graph_.nodes()) {
      const uint32_t trace = graph_.node_trace.empty() ? 0 : graph_.node_trace[node];
      numbers({graph_.node_type[node], graph_.node_name[node], renumber ? node + 1 : graph_.node_id[node],
               graph_.node_size[node], graph_.edges_of(node).size(), trace == 0 ? 0 : trace + 1, 0});
    }
  }

  void edges() {
    for (const uint32_t edge : Indices{0, graph_.edge_count()}) {
      numbers({static_cast<uint64_t>(graph_.edge_type[edge]), graph_.edge_name[edge],
               graph_.edge_target[edge] * std::size(kNodeFields)});
    }
  }

  void functions() {
    for (size_t index = 0; index < functions_.size(); ++index) {
      numbers({index, functions_[index], graph_.strings.size(), 0, 0, 0});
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
    numbers({trace + 1, function_index_.at(graph_.traces[trace].function), own.count, own.size});
    out_.StartArray();
    for (const uint32_t callee : own.callees) trace_node(callee, totals);
    out_.EndArray();
  }

  const HeapGraph& graph_;
  FileStream stream_;
  rapidjson::Writer<FileStream> out_;
  std::vector<uint32_t> functions_;  // their names
  absl::flat_hash_map<uint32_t, uint32_t> function_index_;
};

}  // namespace

void write_v8_snapshot(const HeapGraph& graph, OutputFile& file) { SnapshotWriter(graph, file).write(); }

}  // namespace gyre::json
