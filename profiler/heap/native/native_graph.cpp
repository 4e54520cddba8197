#include "profiler/heap/native/native_graph.h"

#include "profiler/heap/allocators/glibc_leftovers.h"
#include "profiler/heap/graph_builder.h"
#include "profiler/heap/shortest_paths.h"

namespace gyre::heap {
namespace {

using NodeType = GraphBuilder::NodeType;

// V8's format nests a level for each frame, and JSON readers limit that.
constexpr size_t kMostFrames = 128;

// The type of an edge that may be a number.
constexpr EdgeType kDoubtful = EdgeType::kHidden;

// The heap of a program that is not position-independent lies so low that many a number points into it.
bool may_be_number(uint64_t value, const Block& target) {
  return value <= UINT32_MAX && value != target.address;
}

bool has_class(const Graph& graph, uint32_t node) {
  return graph.node_type[node] == static_cast<uint32_t>(NodeType::kObject);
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

// The nodes are the blocks, less those that are counted with another; then the elements; then the roots.
class NativeGraph {
 public:
  NativeGraph(const MemoryCopy& memory, const Heap& heap, const std::vector<Root>& roots, ProgramTypes& types)
      : memory_(memory),
        heap_(heap),
        blocks_(heap.blocks),
        roots_(roots),
        types_(types),
        typed_(type_blocks(memory, heap, roots, types)) {}

  Graph build(const BlockRecord* record) {
    add_blocks();
    add_elements();
    add_roots();
    add_typed_edges();
    add_words_of_blocks();
    add_words_of_roots();
    if (record != nullptr && record->calls_of) add_stacks(*record);
    Graph graph = builder_.finish();
    if (!typed_.names.empty()) graph.node_unused.resize(graph.node_count());
    for (const auto& [block, bytes] : typed_.unused) {
      const uint32_t node = node_of_block_[block];
      graph.node_unused[node] = std::min(graph.node_unused[node] + bytes, graph.node_size[node]);
    }
    weaken_doubtful_edges(graph);
    name_by_holders(root_holders_, graph);
    return graph;
  }

 private:
  TypedHeap::Typing typing_of(uint32_t block) const {
    return typed_.blocks.empty() ? TypedHeap::Typing() : typed_.blocks[block];
  }

  // Counts are at home with their object, and that may be in a container's storage.
  uint32_t home_of(uint32_t block) const {
    const auto step = [&](uint32_t from) {
      return typing_of(from).home == kNone ? from : typing_of(from).home;
    };
    const uint32_t home = step(step(block));
    return step(home) == home ? home : block;
  }

  void add_blocks() {
    for (const std::string& name : typed_.names) type_names_.push_back(builder_.intern(name));
    node_of_block_.resize(blocks_.size());
    for (const uint32_t block : Indices{0, blocks_.size()}) {
      if (home_of(block) != block) continue;
      uint32_t name = typing_of(block).name;
      name = name != kNone ? type_names_[name] : builder_.intern(types_.vtables().class_of(blocks_[block]));
      node_of_block_[block] = builder_.add_node(name == 0 ? NodeType::kNative : NodeType::kObject, name, 0);
    }
    for (const uint32_t block : Indices{0, blocks_.size()}) {
      node_of_block_[block] = node_of_block_[home_of(block)];
      builder_.graph().node_size[node_of_block_[block]] += blocks_[block].size;
    }
  }

  void add_elements() {
    first_element_ = builder_.graph().node_count();
    has_elements_.resize(blocks_.size());
    for (const TypedHeap::Element& element : typed_.elements) {
      uint64_t& rest = builder_.graph().node_size[node_of_block_[element.block]];
      const uint64_t size = std::min(element.size, rest);
      rest -= size;
      has_elements_[element.block] = true;
      elements_by_address_.emplace_back(
          element.address, builder_.add_node(NodeType::kObject, type_names_[element.name], size));
    }
    std::ranges::sort(elements_by_address_);
  }

  void add_roots() {
    std::vector<uint32_t> groups;
    for (const std::string_view name : kRootKindNames)
      groups.push_back(builder_.add_group(GraphBuilder::kRoot, name));
    first_root_ = builder_.graph().node_count();
    for (const Root& root : roots_) {
      const uint32_t node = builder_.add_group(groups[static_cast<size_t>(root.kind)], root.name);
      root_holders_[node] = builder_.intern(root.holder);
    }
  }

  uint32_t node_at(uint32_t block, uint64_t address) const {
    if (!has_elements_[block]) return node_of_block_[block];
    const auto after = std::ranges::upper_bound(elements_by_address_, std::pair(address, kNone));
    const bool is_inside =
        after != elements_by_address_.begin() &&
        address - after[-1].first < typed_.elements[after[-1].second - first_element_].size;
    return is_inside ? after[-1].second : node_of_block_[block];
  }

  uint32_t node_of_owner(uint32_t owner) const {
    if (owner < blocks_.size()) return node_of_block_[owner];
    owner -= blocks_.size();
    return owner < roots_.size() ? first_root_ + owner : first_element_ + (owner - roots_.size());
  }

  // An object is held by a pointer to itself, perhaps with a tag in its low bits, or to an aligned member.
  void add_word(uint32_t owner, EdgeType type, uint32_t name, uint64_t index, uint32_t block,
                uint64_t value) {
    const uint32_t target = node_at(block, value);
    if (target == owner) return;
    if (!may_be_number(value, blocks_[block])) return builder_.add_edge(owner, type, name, target);
    const bool is_stray = value % kWord != 0 && value - blocks_[block].address >= kWord;
    if (!is_stray || !is_object(block)) builder_.add_edge(owner, kDoubtful, index, target);
  }

  // As opposed to an array or a container's storage, which are pointed into anywhere.
  bool is_object(uint32_t block) {
    const Graph& graph = builder_.graph();
    const uint32_t node = node_of_block_[block];
    return has_class(graph, node) && typing_of(block).home == kNone &&
           (typing_of(block).name == kNone || !graph.name_of(node).ends_with("[]"));
  }

  void add_typed_edges() {
    using Reference = TypedHeap::Reference;
    std::vector<uint32_t> label_names;
    for (auto& references = typed_.references; !references.empty(); references.pop_front()) {
      const Reference& reference = references.front();
      while (label_names.size() <= reference.label)
        label_names.push_back(builder_.intern(types_.layouts.labels.text(label_names.size())));
      const uint32_t owner = node_of_owner(reference.owner);
      const uint32_t name = label_names[reference.label];
      const uint32_t block = blocks_.find(reference.value);
      const EdgeType type = reference.kind == Reference::kWeak ? EdgeType::kWeak
                            : name == 0                        ? EdgeType::kElement
                                                               : EdgeType::kProperty;
      if (reference.kind == Reference::kWord) {
        add_word(owner, type, name, 0, block, reference.value);
        continue;
      }
      const uint32_t target =
          reference.kind == Reference::kStorage ? node_of_block_[block] : node_at(block, reference.value);
      if (target != owner) builder_.add_edge(owner, type, name, target);
    }
  }

  void add_words_of_blocks() {
    std::vector<uint32_t> field_names;
    for (uint64_t offset = 0; offset < kFieldBytes; offset += kWord)
      field_names.push_back(builder_.intern(fmt::format("+{}", offset)));
    for (const uint32_t owner : Indices{0, blocks_.size()}) {
      if (typing_of(owner).name != kNone || (!heap_.opaque.empty() && heap_.opaque[owner])) continue;
      const Block& own = blocks_[owner];
      const uint32_t node = node_of_block_[owner];
      const size_t fields = has_class(builder_.graph(), node) ? field_names.size() : 0;
      memory_.for_each_word({own.address, own.address + own.size}, [&](uint64_t address, uint64_t value) {
        const uint32_t target = blocks_.find(value);
        if (target == kNone || target == owner ||
            glibc::is_leftover_link(memory_, heap_, own, address, blocks_[target]))
          return;
        const auto index = static_cast<uint32_t>((address - own.address) / kWord);
        const bool is_field = index < fields;
        add_word(node, is_field ? EdgeType::kProperty : EdgeType::kElement,
                 is_field ? field_names[index] : index, index, target, value);
      });
    }
  }

  void add_words_of_roots() {
    for (uint32_t root = 0; root < roots_.size(); ++root) {
      for (const auto& [index, value] : roots_[root].pointers)
        add_word(first_root_ + root, EdgeType::kElement, index, index, blocks_.find(value), value);
    }
  }

  uint32_t add_stack(const std::vector<BlockRecord::Call>& calls) {
    std::vector<json::TraceNode>& traces = builder_.graph().traces;
    uint32_t trace = 0;
    for (size_t i = std::min(calls.size(), kMostFrames); i-- > 0;) {
      const json::TraceNode node{builder_.intern(calls[i].function), trace, builder_.intern(calls[i].file),
                                 calls[i].line};
      const auto [callee, added] =
          callees_.try_emplace({trace, node.function, node.file, node.line}, traces.size());
      if (added) traces.push_back(node);
      trace = callee->second;
    }
    return trace;
  }

  void add_stacks(const BlockRecord& record) {
    Graph& graph = builder_.graph();
    graph.traces = {{builder_.intern("(root)"), 0}};
    graph.node_trace.resize(graph.node_count());
    std::vector<uint32_t> trace_of_block(blocks_.size());
    absl::flat_hash_map<uint32_t, uint32_t> trace_of_stack;
    for (const BlockRecord::Entry& entry : record.blocks) {
      const uint32_t block = blocks_.starting_at(entry.address);
      if (block == kNone || blocks_[block].size < entry.size) continue;  // freed since
      const auto [trace, added] = trace_of_stack.try_emplace(entry.stack);
      if (added) trace->second = add_stack(record.calls_of(entry.stack));
      trace_of_block[block] = trace->second;
      uint32_t& of_node = graph.node_trace[node_of_block_[block]];
      if (of_node == 0 || home_of(block) == block) of_node = trace->second;
    }
    for (size_t index = 0; index < typed_.elements.size(); ++index)
      graph.node_trace[first_element_ + index] = trace_of_block[typed_.elements[index].block];
  }

  const MemoryCopy& memory_;
  const Heap& heap_;
  const Blocks& blocks_;
  const std::vector<Root>& roots_;
  ProgramTypes& types_;
  TypedHeap typed_;
  GraphBuilder builder_;
  std::vector<uint32_t> type_names_;  // strings, for `typed_.names`
  std::vector<uint32_t> node_of_block_;
  std::vector<bool> has_elements_;
  std::vector<std::pair<uint64_t, uint32_t>> elements_by_address_;
  uint32_t first_element_ = 0;
  uint32_t first_root_ = 0;
  absl::flat_hash_map<uint32_t, uint32_t>
      root_holders_;  // the string that each gives to the blocks that it holds
  absl::flat_hash_map<std::array<uint32_t, 4>, uint32_t> callees_;
};

}  // namespace

Graph build_native_graph(const MemoryCopy& memory, const Heap& heap, const std::vector<Root>& roots,
                         ProgramTypes& types, const BlockRecord* record) {
  return NativeGraph(memory, heap, roots, types).build(record);
}

}  // namespace gyre::heap
