#include "profiler/heap/class_sizes.h"

namespace gyre::heap {
namespace {

void add_near_sizes(const Graph& graph, const Classes& classes, std::vector<ClassSizes>& sizes) {
  std::vector<uint32_t> counted_for(graph.node_count(), kNone);
  for (const uint32_t index : Indices{0, classes.size()}) {
    ClassSizes& own = sizes[index];
    const auto count_once = [&](uint32_t node) {
      if (counted_for[node] != index) own.depth2 += graph.node_size[node];
      counted_for[node] = index;
    };
    for (const uint32_t node : classes.instances(index)) {
      ++own.count;
      own.shallow += graph.node_size[node];
      if (has_types(graph)) own.unused += graph.node_unused[node];
      count_once(node);
      for (const uint32_t edge : graph.edges_of(node)) {
        if (graph.edge_type[edge] != EdgeType::kWeak) count_once(graph.edge_target[edge]);
      }
    }
  }
}

// Lays the tree out in preorder, where what a node dominates is the run of places after its own. An
// instance counts unless it lies in the run of an earlier one.
void add_retained_sizes(const Classes& classes, const DominatorTree& tree, std::vector<ClassSizes>& sizes) {
  const uint32_t count = tree.order.size();
  std::vector<uint32_t> run_length(count, 1);
  for (uint32_t i = count - 1; i > 0; --i)
    run_length[tree.dominator[tree.order[i]]] += run_length[tree.order[i]];

  std::vector<uint32_t> node_at(count);
  std::vector<uint32_t> next_free_place(count, 1);
  for (const uint32_t i : Indices{1, count}) {
    const uint32_t node = tree.order[i];
    const uint32_t place = next_free_place[tree.dominator[node]];
    next_free_place[tree.dominator[node]] += run_length[node];
    next_free_place[node] = place + 1;
    node_at[place] = node;
  }

  std::vector<uint32_t> covered_until(classes.size());
  for (const uint32_t place : Indices{0, count}) {
    const uint32_t node = node_at[place];
    const uint32_t index = classes.of(node);
    if (index == kNone || place < covered_until[index]) continue;
    sizes[index].retained += tree.retained[node];
    covered_until[index] = place + run_length[node];
  }
}

}  // namespace

std::vector<ClassSizes> class_sizes(const Graph& graph, const Classes& classes, const DominatorTree& tree) {
  std::vector<ClassSizes> sizes(classes.size());
  add_near_sizes(graph, classes, sizes);
  add_retained_sizes(classes, tree, sizes);
  return sizes;
}

}  // namespace gyre::heap
