#include "profiler/heap/native/native_graph.h"

#include "profiler/heap/graph_builder.h"
#include "profiler/heap/shortest_paths.h"

namespace gyre::heap {
namespace {

using NodeType = GraphBuilder::NodeType;

// Pointers in this much of an object are its fields, and named by their offsets. All others are numbered,
// so that chains through an array have one shape.
constexpr uint64_t kFieldBytes = 512;
// V8's format nests a level for each frame, and JSON readers limit that.
constexpr size_t kMostFrames = 128;

uint32_t node_of(uint32_t block) { return block + 1; }

bool has_class(const Graph& graph, uint32_t node) {
  return graph.node_type[node] == static_cast<uint32_t>(NodeType::kObject);
}

void add_blocks(const MemoryCopy& memory, const Blocks& blocks, Vtables& vtables, GraphBuilder& builder) {
  for (const Block& block : blocks.all()) {
    const std::string name = vtables.class_of(block);
    builder.add_node(name.empty() ? NodeType::kNative : NodeType::kObject,
                     name.empty() ? 0 : builder.intern(name), block.size);
  }
  std::vector<uint32_t> field_names;
  for (uint64_t offset = 0; offset < kFieldBytes; offset += kWord) {
    field_names.push_back(builder.intern(fmt::format("+{}", offset)));
  }
  for (const uint32_t owner : Indices{0, blocks.size()}) {
    const auto [start, size] = blocks[owner];
    const size_t fields = has_class(builder.graph(), node_of(owner)) ? field_names.size() : 0;
    memory.for_each_word({start, start + size}, [&, start = start](uint64_t address, uint64_t value) {
      const uint32_t target = blocks.find(value);
      if (target == kNone || target == owner) return;
      const auto index = static_cast<uint32_t>((address - start) / kWord);
      builder.add_edge(node_of(owner), index < fields ? EdgeType::kProperty : EdgeType::kElement,
                       index < fields ? field_names[index] : index, node_of(target));
    });
  }
}

// Returns the string that each root gives to the blocks that it holds.
absl::flat_hash_map<uint32_t, uint32_t> add_roots(const std::vector<Root>& roots, GraphBuilder& builder) {
  std::vector<uint32_t> groups;
  for (const std::string_view name : kRootKindNames)
    groups.push_back(builder.add_group(GraphBuilder::kRoot, name));
  absl::flat_hash_map<uint32_t, uint32_t> holders;
  for (const Root& root : roots) {
    const uint32_t node = builder.add_group(groups[static_cast<size_t>(root.kind)], root.name);
    holders[node] = builder.intern(root.holder);
    for (const auto& [index, block] : root.pointers)
      builder.add_edge(node, EdgeType::kElement, index, node_of(block));
  }
  return holders;
}

void name_by_holders(const absl::flat_hash_map<uint32_t, uint32_t>& root_holders, Graph& graph) {
  const ShortestPaths paths(graph, strong_edges(graph));
  std::vector<uint32_t> holder(graph.node_count(), kNone);  // a string
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, uint32_t> names;
  for (const uint32_t node : paths.order) {
    if (graph.node_type[node] != static_cast<uint32_t>(NodeType::kNative)) {
      const auto root = root_holders.find(node);
      holder[node] = root == root_holders.end() ? graph.node_name[node] : root->second;
      continue;
    }
    if (paths.parent[node] != kNone) holder[node] = holder[paths.parent[node]];
    const uint64_t size = graph.node_size[node];
    const auto [name, added] = names.try_emplace({size, holder[node]});
    if (added) {
      name->second = graph.strings.add(
          holder[node] == kNone ? fmt::format("{} bytes, leaked", size)
                                : fmt::format("{} bytes held by {}", size, graph.strings[holder[node]]));
    }
    graph.node_name[node] = name->second;
  }
}

void add_stacks(const Blocks& blocks, const BlockRecord& record, GraphBuilder& builder) {
  Graph& graph = builder.graph();
  graph.traces = {{builder.intern("(root)"), 0}};
  graph.node_trace.resize(graph.node_count());
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> callees;
  const auto add_stack = [&](const std::vector<std::string>& functions) {
    uint32_t trace = 0;
    for (size_t i = std::min(functions.size(), kMostFrames); i-- > 0;) {
      const uint32_t function = builder.intern(functions[i]);
      const auto [callee, added] = callees.try_emplace({trace, function}, graph.traces.size());
      if (added) graph.traces.push_back({function, trace});
      trace = callee->second;
    }
    return trace;
  };
  absl::flat_hash_map<uint32_t, uint32_t> trace_of_stack;
  for (const BlockRecord::Entry& entry : record.blocks) {
    const uint32_t block = blocks.starting_at(entry.address);
    if (block == kNone || blocks[block].size < entry.size) continue;  // freed since
    const auto [trace, added] = trace_of_stack.try_emplace(entry.stack);
    if (added) trace->second = add_stack(record.functions_of(entry.stack));
    graph.node_trace[node_of(block)] = trace->second;
  }
}

}  // namespace

Graph build_native_graph(const MemoryCopy& memory, const Blocks& blocks, const std::vector<Root>& roots,
                         Vtables& vtables, const BlockRecord* record) {
  GraphBuilder builder;
  add_blocks(memory, blocks, vtables, builder);
  const auto root_holders = add_roots(roots, builder);
  if (record != nullptr && record->functions_of) add_stacks(blocks, *record, builder);
  Graph graph = builder.finish();
  name_by_holders(root_holders, graph);
  return graph;
}

}  // namespace gyre::heap
