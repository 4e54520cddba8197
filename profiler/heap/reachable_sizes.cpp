#include "profiler/heap/reachable_sizes.h"

#include <algorithm>
#include <bit>

// All nodes of a strongly connected component are reached by the same classes. So each component gets a
// word with a bit for each class, and hands it on to those that it points to, in topological order.
namespace gyre::heap {
namespace {

// Tarjan's algorithm, with stacks of its own.
class Components {
 public:
  explicit Components(const Graph& graph) : of(graph.node_count(), kNone), graph_(graph) {
    std::vector<uint32_t> low(graph.node_count(), kNone);
    nodes.reserve(graph.node_count());
    for (const uint32_t node : graph.nodes()) {
      if (low[node] == kNone) search_from(node, low);
    }
    std::ranges::reverse(nodes);
  }

  uint32_t count = 0;
  std::vector<uint32_t> of;
  // Component by component, each before those that it points to.
  std::vector<uint32_t> nodes;

 private:
  struct Frame {
    uint32_t node;
    uint32_t next_edge;
    uint32_t place;  // in open_
  };

  // `low` is the earliest place in open_ that a node is known to reach.
  void search_from(uint32_t start, std::vector<uint32_t>& low) {
    const auto enter = [&](uint32_t node) {
      low[node] = open_.size();
      frames_.push_back({node, graph_.first_edge[node], low[node]});
      open_.push_back(node);
    };
    for (enter(start); !frames_.empty();) {
      Frame& frame = frames_.back();
      if (frame.next_edge == graph_.first_edge[frame.node + 1]) {
        if (low[frame.node] == frame.place) close_component(frame.place);
        frames_.pop_back();
        continue;
      }
      const uint32_t target = graph_.edge_target[frame.next_edge];
      if (graph_.edge_type[frame.next_edge] != EdgeType::kWeak) {
        if (low[target] == kNone) {
          enter(target);  // and come back to this edge afterwards
          continue;
        }
        if (of[target] == kNone) low[frame.node] = std::min(low[frame.node], low[target]);
      }
      ++frame.next_edge;
    }
  }

  void close_component(uint32_t place) {
    for (; open_.size() > place; open_.pop_back()) {
      of[open_.back()] = count;
      nodes.push_back(open_.back());
    }
    ++count;
  }

  const Graph& graph_;
  std::vector<Frame> frames_;
  std::vector<uint32_t> open_;
};

void measure(const Graph& graph, const Classes& classes, const Components& components,
             std::span<const uint32_t> wanted, std::span<uint64_t> sizes) {
  std::vector<uint64_t> reached_by(components.count);
  for (size_t bit = 0; bit < wanted.size(); ++bit) {
    for (const uint32_t node : classes.instances(wanted[bit])) {
      reached_by[components.of[node]] |= uint64_t{1} << bit;
    }
  }
  // Neighbours mostly have the same bits, so sizes are added up until the bits change.
  uint64_t run_bits = 0;
  uint64_t run_size = 0;
  const auto end_run = [&] {
    for (; run_bits != 0; run_bits &= run_bits - 1) sizes[std::countr_zero(run_bits)] += run_size;
    run_size = 0;
  };
  for (const uint32_t node : components.nodes) {
    const uint64_t bits = reached_by[components.of[node]];
    if (bits == 0) continue;
    if (bits != run_bits) end_run();
    run_bits = bits;
    run_size += graph.node_size[node];
    for (const uint32_t edge : graph.edges_of(node)) {
      if (graph.edge_type[edge] != EdgeType::kWeak)
        reached_by[components.of[graph.edge_target[edge]]] |= bits;
    }
  }
  end_run();
}

}  // namespace

std::vector<uint64_t> reachable_sizes(const Graph& graph, const Classes& classes,
                                      std::span<const uint32_t> wanted) {
  std::vector<uint64_t> sizes(wanted.size());
  const Components components(graph);
  for (size_t first = 0; first < wanted.size(); first += kClassesPerPass) {
    const size_t count = std::min(kClassesPerPass, wanted.size() - first);
    measure(graph, classes, components, wanted.subspan(first, count), std::span(sizes).subspan(first, count));
  }
  return sizes;
}

}  // namespace gyre::heap
