#include "json/v8_snapshot.h"

#include <cmath>
#include <deque>
#include <set>

#include "json/file_kind.h"
#include "json/json_input.h"
#include "json/v8_assembler.h"

namespace gyre::json {
namespace {

enum class Section { kOther, kSnapshot, kNodes, kEdges, kStrings, kTraceFunctions, kTraceTree };

Section section_named(std::string_view key) {
  if (key == "snapshot") return Section::kSnapshot;
  if (key == "nodes") return Section::kNodes;
  if (key == "edges") return Section::kEdges;
  if (key == "strings") return Section::kStrings;
  if (key == "trace_function_infos") return Section::kTraceFunctions;
  if (key == "trace_tree") return Section::kTraceTree;
  return Section::kOther;
}

// Sends each value of the file to where it belongs. `depth_` is 1 among the file's own keys.
class SnapshotHandler {
 public:
  explicit SnapshotHandler(JsonInput& input) : input_(input) {}

  HeapGraph finish() {
    for (const char* key : {"snapshot", "nodes", "edges", "strings"}) {
      if (seen_.contains(section_named(key))) continue;
      fail("{} is JSON, but not a heap snapshot: it has no \"{}\"", input_.name(), key);
    }
    if (!assembler_) fail("{} is not a heap snapshot: its \"snapshot\" is not an object", input_.name());
    assembler_->finish(trace_functions_, trace_tree_);
    return std::move(graph_);
  }

  bool Uint64(uint64_t value) {
    if (section_ == Section::kEdges && assembler_) {
      assembler_->add_edge_field(value);
    } else if (section_ == Section::kNodes && assembler_) {
      assembler_->add_node_field(value);
    } else {
      other_number(value);
    }
    return true;
  }
  bool Uint(unsigned value) { return Uint64(value); }
  bool Int(int value) { return Int64(value); }
  // Older versions of V8 write the index of an element with a sign.
  bool Int64(int64_t value) { return section_ == Section::kEdges ? Uint64(value) : unexpected(); }
  // A file that has been through JavaScript has 64-bit numbers rounded, or written with an exponent.
  bool Double(double value) {
    if (value < 0 || value != std::floor(value)) return unexpected();
    return Uint64(value < 0x1p64 ? static_cast<uint64_t>(value) : UINT64_MAX);
  }
  bool Null() { return unexpected(); }
  bool Bool(bool) { return unexpected(); }

  bool String(const char* text, unsigned size, bool) {
    if (section_ == Section::kSnapshot) {
      header_string({text, size});
      return true;
    }
    if (section_ != Section::kStrings) return unexpected();
    if (graph_.strings.size() == HeapGraph::kMaxCount) input_.reject("there are too many strings");
    graph_.strings.add({text, size});
    return true;
  }

  bool Key(const char* text, unsigned size, bool) {
    if (depth_ == 2) header_key_.assign(text, size);
    if (depth_ == 3) meta_key_.assign(text, size);
    if (depth_ != 1) return true;
    section_ = section_named({text, size});
    if (section_ != Section::kOther && !seen_.insert(section_).second) input_.reject("a key is repeated");
    return true;
  }

  bool StartObject() {
    ++depth_;
    return unexpected();
  }
  bool EndObject(unsigned) {
    if (--depth_ == 1 && section_ == Section::kSnapshot) start_assembling();
    return true;
  }
  bool StartArray() {
    if (++depth_ <= 2) return true;
    if (section_ != Section::kTraceTree) return unexpected();
    trace_tree_.push_back(V8Assembler::kOpen);
    return true;
  }
  bool EndArray(unsigned) {
    if (depth_-- > 2 && section_ == Section::kTraceTree) trace_tree_.push_back(V8Assembler::kClose);
    return true;
  }

 private:
  // Anything may stand in the header and in sections that are not read.
  bool unexpected() const {
    if (section_ == Section::kOther || section_ == Section::kSnapshot) return true;
    input_.reject(section_ == Section::kStrings ? "a string is expected"
                                                : "a whole number of 0 or more is expected");
  }

  void other_number(uint64_t value) {
    if (section_ == Section::kNodes) early_nodes_.push_back(value);
    if (section_ == Section::kEdges) early_edges_.push_back(value);
    if (section_ == Section::kTraceFunctions) trace_functions_.push_back(value);
    if (section_ == Section::kTraceTree) trace_tree_.push_back(value);
    if (section_ == Section::kStrings) unexpected();
    if (section_ != Section::kSnapshot || depth_ != 2) return;
    if (header_key_ == "node_count") header_.node_count = value;
    if (header_key_ == "edge_count") header_.edge_count = value;
  }

  void header_string(std::string_view text) {
    if (header_key_ != "meta") return;
    const bool nested = meta_key_ == "node_types" || meta_key_ == "edge_types";
    if (depth_ == (nested ? 5 : 4)) header_.lists[meta_key_].emplace_back(text);
    // Where V8 describes an edge's last column as "node".
    if (meta_key_ == "edge_types" && text == "from_node") header_.julia = true;
  }

  void start_assembling() {
    V8Assembler& assembler = assembler_.emplace(input_.name(), std::move(header_), graph_);
    for (; !early_nodes_.empty(); early_nodes_.pop_front()) assembler.add_node_field(early_nodes_.front());
    for (; !early_edges_.empty(); early_edges_.pop_front()) assembler.add_edge_field(early_edges_.front());
  }

  JsonInput& input_;
  HeapGraph graph_;
  std::optional<V8Assembler> assembler_;
  Section section_ = Section::kOther;
  std::set<Section> seen_;
  int depth_ = 0;
  std::string header_key_;
  std::string meta_key_;
  V8Header header_;
  // What comes before the header, in a file whose keys have been sorted.
  std::deque<uint64_t> early_nodes_;
  std::deque<uint64_t> early_edges_;
  std::vector<uint64_t> trace_functions_;
  std::vector<uint64_t> trace_tree_;
};

}  // namespace

HeapGraph read_v8_snapshot(JsonInput& input) {
  input.check_top_level_key = [&input, head = std::string(input.head())](std::string_view key) {
    const std::string_view kind = gecko::kind_of_v8_profile(key, head);
    if (!kind.empty()) fail("{} is {}, not a heap snapshot", input.name(), kind);
  };
  SnapshotHandler handler(input);
  input.parse(handler);
  return handler.finish();
}

}  // namespace gyre::json
