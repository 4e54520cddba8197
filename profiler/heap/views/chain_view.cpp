#include "profiler/heap/views/chain_view.h"

#include <fmt/format.h>

#include "platform/text.h"

namespace gyre::heap {
namespace {

constexpr size_t kChainsInText = 10;
constexpr size_t kChainsInJson = 1000;

std::string edge_of(const Graph& graph, const Step& step) {
  return step.edge == kNone ? "" : edge_label(graph, step.edge);
}

}  // namespace

std::string stack_text(const Graph& graph, uint32_t node) {
  std::string text;
  for (const json::TraceNode& call : allocation_stack(graph, node)) {
    text += fmt::format("  {} {}", text.empty() ? "allocated in" : "        from",
                        printable(graph.strings[call.function]));
    text +=
        call.line == 0 ? "\n" : fmt::format(" at {}:{}\n", printable(graph.strings[call.file]), call.line);
  }
  return text;
}

void add_stack(json::ObjectWriter& json, const Graph& graph, uint32_t node) {
  const auto calls = allocation_stack(graph, node);
  if (calls.empty()) return;
  std::vector<std::string_view> functions;
  functions.reserve(calls.size());
  for (const json::TraceNode& call : calls) functions.push_back(graph.strings[call.function]);
  json.texts("stack", functions);
  json.objects("lines", calls, [&](const json::TraceNode& call) {
    if (call.line == 0) return;
    json.text("file", graph.strings[call.file]);
    json.integer("line", call.line);
  });
}

std::string chain_text(const Snapshot& snapshot, const Chains& chains, const ChainGroup& group) {
  const Graph& graph = snapshot.graph;
  const auto label = [&](const Step& step) {
    if (step.skipped > 0) return "... " + count_text(step.skipped, "more step");
    const std::string edge = edge_of(graph, step);
    const bool is_field = has_types(graph) && !edge.empty() && edge[0] != '[' && edge[0] != '+';
    return printable(fmt::format("{}{}{}-> {}", is_field ? "." : "", edge, edge.empty() ? "" : " ",
                                 snapshot.describe(step.node)));
  };
  std::string text = fmt::format("  {}\n", printable(chains.root(group.example)));
  const std::vector<Step> steps = chains.steps(group.example);
  for (size_t first = 0, next = 0; first < steps.size(); first = next) {
    const std::string line = label(steps[first]);
    while (next < steps.size() && label(steps[next]) == line) ++next;
    text += "    " + line;
    if (next - first > 1) {
      text += fmt::format(", {} times", next - first);
    } else if (steps[first].skipped == 0) {
      text += fmt::format(" @{}", graph.node_id[steps[first].node]);
    }
    text += '\n';
  }
  return text + stack_text(graph, group.example);
}

void add_chain(json::ObjectWriter& json, const Snapshot& snapshot, const Chains& chains,
               const ChainGroup& group) {
  const Graph& graph = snapshot.graph;
  json.text("root", chains.root(group.example));
  json.integer("count", group.count);
  json.integer("bytes", group.bytes);
  json.objects("steps", chains.steps(group.example), [&](const Step& step) {
    if (step.skipped > 0) return json.integer("skipped", step.skipped);
    json.text("class", display_name(graph, snapshot.classes, step.node));
    json.text("edge", edge_of(graph, step));
    json.integer("id", graph.node_id[step.node]);
  });
  add_stack(json, graph, group.example);
}

std::string paths_view(const Snapshot& snapshot, std::span<const uint32_t> objects, const ViewOptions& view) {
  Chains chains(snapshot.graph, snapshot.classes, snapshot.paths());
  const std::vector<ChainGroup> groups = chains.merge(objects);
  const auto shown =
      std::span(groups).first(std::min(groups.size(), view.rows(kChainsInText, kChainsInJson)));
  if (view.json) {
    json::ObjectWriter json;
    json.integer("objects", objects.size());
    json.integer("shapes", groups.size());
    json.objects("chains", shown, [&](const ChainGroup& group) { add_chain(json, snapshot, chains, group); });
    return json.finish() + "\n";
  }
  std::string text;
  for (const ChainGroup& group : shown) {
    text += fmt::format(
        "{}{}, {}, {} from {}\n{}", text.empty() ? "" : "\n", count_text(group.count, "object"),
        format_bytes(group.bytes), count_text(group.length, "step"),
        snapshot.paths().leaked[group.example] ? "no root" : "a root", chain_text(snapshot, chains, group));
  }
  if (shown.size() < groups.size()) {
    text += fmt::format("\n... and {}; --top shows them\n",
                        count_text(groups.size() - shown.size(), "more shape"));
  }
  return text;
}

}  // namespace gyre::heap
