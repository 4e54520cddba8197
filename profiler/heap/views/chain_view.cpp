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
  for (const std::string_view function : allocation_stack(graph, node)) {
    text += fmt::format("  {} {}\n", text.empty() ? "allocated in" : "        from", printable(function));
  }
  return text;
}

void add_stack(json::ObjectWriter& json, const Graph& graph, uint32_t node) {
  const auto functions = allocation_stack(graph, node);
  if (!functions.empty()) json.texts("stack", functions);
}

std::string chain_text(const Snapshot& snapshot, const Chains& chains, const ChainGroup& group) {
  const Graph& graph = snapshot.graph;
  const auto label = [&](const Step& step) {
    if (step.skipped > 0) return "... " + count_text(step.skipped, "more step");
    const std::string edge = edge_of(graph, step);
    return printable(fmt::format("{}{}-> {}", edge, edge.empty() ? "" : " ", snapshot.describe(step.node)));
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
