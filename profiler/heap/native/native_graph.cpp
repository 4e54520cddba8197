#include "profiler/heap/native/native_graph.h"

#include "profiler/heap/graph_builder.h"
#include "profiler/heap/native/glibc_leftovers.h"
#include "profiler/heap/shortest_paths.h"

namespace gyre::heap {
namespace {

using NodeType = GraphBuilder::NodeType;

// Pointers in this much of an object are its fields, and named by their offsets. All others are numbered,
// so that chains through an array have one shape.
constexpr uint64_t kFieldBytes = 512;
// V8's format nests a level for each frame, and JSON readers limit that.
constexpr size_t kMostFrames = 128;

// The type of an edge that may be a number.
constexpr EdgeType kDoubtful = EdgeType::kHidden;

// The heap of a program that is not position-independent lies so low that many a number points into it.
bool may_be_number(uint64_t value, const Block& target) {
  return value <= UINT32_MAX && value != target.address;
}

uint32_t node_of(uint32_t block) { return block + 1; }

bool has_class(const Graph& graph, uint32_t node) {
  return graph.node_type[node] == static_cast<uint32_t>(NodeType::kObject);
}

// An object is held by a pointer to itself, perhaps with a tag in its low bits, or to an aligned member.
void add_doubtful_edge(GraphBuilder& builder, const Blocks& blocks, uint32_t owner, uint32_t index,
                       uint64_t value) {
  const uint32_t block = blocks.find(value);
  const bool is_stray = value % kWord != 0 && value - blocks[block].address >= kWord;
  if (is_stray && has_class(builder.graph(), node_of(block))) return;
  builder.add_edge(owner, kDoubtful, index, node_of(block));
}

void add_blocks(const MemoryCopy& memory, const Heap& heap, Vtables& vtables, GraphBuilder& builder) {
  const Blocks& blocks = heap.blocks;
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
    if (!heap.opaque.empty() && heap.opaque[owner]) continue;
    const auto [start, size] = blocks[owner];
    const size_t fields = has_class(builder.graph(), node_of(owner)) ? field_names.size() : 0;
    memory.for_each_word({start, start + size}, [&, start = start](uint64_t address, uint64_t value) {
      const uint32_t target = blocks.find(value);
      if (target == kNone || target == owner) return;
      if (glibc::is_leftover_link(memory, heap, blocks[owner], address, blocks[target])) return;
      const auto index = static_cast<uint32_t>((address - start) / kWord);
      if (may_be_number(value, blocks[target])) {
        add_doubtful_edge(builder, blocks, node_of(owner), index, value);
      } else if (index < fields) {
        builder.add_edge(node_of(owner), EdgeType::kProperty, field_names[index], node_of(target));
      } else {
        builder.add_edge(node_of(owner), EdgeType::kElement, index, node_of(target));
      }
    });
  }
}

// Returns the string that each root gives to the blocks that it holds.
absl::flat_hash_map<uint32_t, uint32_t> add_roots(const std::vector<Root>& roots, const Blocks& blocks,
                                                  GraphBuilder& builder) {
  std::vector<uint32_t> groups;
  for (const std::string_view name : kRootKindNames)
    groups.push_back(builder.add_group(GraphBuilder::kRoot, name));
  absl::flat_hash_map<uint32_t, uint32_t> holders;
  for (const Root& root : roots) {
    const uint32_t node = builder.add_group(groups[static_cast<size_t>(root.kind)], root.name);
    holders[node] = builder.intern(root.holder);
    for (const auto& [index, value] : root.pointers) {
      const uint32_t block = blocks.find(value);
      if (may_be_number(value, blocks[block])) {
        add_doubtful_edge(builder, blocks, node, index, value);
      } else {
        builder.add_edge(node, EdgeType::kElement, index, node_of(block));
      }
    }
  }
  return holders;
}

// A doubtful edge holds only what nothing else does, so that it cuts no real chain short.
void weaken_doubtful_edges(Graph& graph) {
  if (std::ranges::count(graph.edge_type, kDoubtful) == 0) return;
  EdgeSet certain(graph.edge_count());
  for (const uint32_t edge : Indices{0, graph.edge_count()})
    certain[edge] = graph.edge_type[edge] != kDoubtful;
  const ShortestPaths paths(graph, certain);
  const uint32_t name = graph.strings.add("a pointer or a number");
  for (const uint32_t edge : Indices{0, graph.edge_count()}) {
    if (certain[edge] || paths.leaked[graph.edge_target[edge]]) continue;
    graph.edge_type[edge] = EdgeType::kWeak;
    graph.edge_name[edge] = name;
  }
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

Graph build_native_graph(const MemoryCopy& memory, const Heap& heap, const std::vector<Root>& roots,
                         Vtables& vtables, const BlockRecord* record) {
  GraphBuilder builder;
  add_blocks(memory, heap, vtables, builder);
  const auto root_holders = add_roots(roots, heap.blocks, builder);
  if (record != nullptr && record->functions_of) add_stacks(heap.blocks, *record, builder);
  Graph graph = builder.finish();
  weaken_doubtful_edges(graph);
  name_by_holders(root_holders, graph);
  return graph;
}

}  // namespace gyre::heap
