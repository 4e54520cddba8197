#include "profiler/heap/dominators.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "profiler/heap/shortest_paths.h"
#include "profiler/heap/v8_rules.h"

namespace gyre::heap {
namespace {

// A depth-first spanning tree. A node's place in preorder is its vertex, and the root is vertex 0.
class SpanningTree {
 public:
  SpanningTree(const Graph& graph, const EdgeSet& followed)
      : vertex_of(graph.node_count(), kNone), graph_(graph), followed_(followed) {
    node_at.reserve(graph.node_count());
    parent.reserve(graph.node_count());
  }

  bool has(uint32_t node) const { return vertex_of[node] != kNone; }
  bool complete() const { return node_at.size() == vertex_of.size(); }

  void add(uint32_t node, uint32_t parent_vertex) {
    vertex_of[node] = node_at.size();
    node_at.push_back(node);
    parent.push_back(parent_vertex);
  }

  // Hangs `start` below the root, with all that it newly reaches.
  void grow_from(uint32_t start) {
    add(start, 0);
    std::vector<uint32_t> next_edges{graph_.first_edge[start]};
    for (uint32_t vertex = vertex_of[start]; !next_edges.empty();) {
      const uint32_t edge = next_edges.back()++;
      if (edge == graph_.first_edge[node_at[vertex] + 1]) {
        next_edges.pop_back();
        vertex = parent[vertex];
      } else if (const uint32_t target = graph_.edge_target[edge]; followed_[edge] && !has(target)) {
        add(target, vertex);
        vertex = vertex_of[target];
        next_edges.push_back(graph_.first_edge[target]);
      }
    }
  }

  std::vector<uint32_t> vertex_of;
  std::vector<uint32_t> node_at;
  std::vector<uint32_t> parent;

 private:
  const Graph& graph_;
  const EdgeSet& followed_;
};

void add_leaks(const Graph& graph, EdgeSet& followed, SpanningTree& tree) {
  std::vector<bool> live(graph.node_count());
  for (const uint32_t node : tree.node_at) live[node] = true;
  for (const uint32_t node : graph.nodes()) {
    if (live[node]) continue;
    for (const uint32_t edge : graph.edges_of(node)) {
      if (live[graph.edge_target[edge]]) followed[edge] = false;
    }
  }
  for (const uint32_t head : leak_heads(graph, followed, live)) tree.grow_from(head);
}

// DevTools takes what nothing holds for a root, and lets each node of a lost cycle stand alone.
void add_leaks_as_devtools(const Graph& graph, EdgeSet& followed, SpanningTree& tree) {
  std::vector<bool> held(graph.node_count());
  for (const uint32_t node : graph.nodes()) {
    for (const uint32_t edge : graph.edges_of(node)) {
      if (followed[edge] && graph.edge_target[edge] != node) held[graph.edge_target[edge]] = true;
    }
  }
  for (const uint32_t node : graph.nodes()) {
    if (!tree.has(node) && !held[node]) tree.grow_from(node);
  }
  for (const uint32_t node : graph.nodes()) {
    if (tree.has(node)) continue;
    tree.add(node, 0);
    for (const uint32_t edge : graph.edges_of(node)) followed[edge] = false;
  }
}

// For each vertex, the vertices that point to it other than its parent.
struct Predecessors {
  Predecessors(const Graph& graph, const EdgeSet& followed, const SpanningTree& tree)
      : first(graph.node_count() + 1) {
    const auto for_each_edge = [&](auto visit) {
      for (const uint32_t node : graph.nodes()) {
        const uint32_t from = tree.vertex_of[node];
        for (const uint32_t edge : graph.edges_of(node)) {
          const uint32_t to = tree.vertex_of[graph.edge_target[edge]];
          if (followed[edge] && tree.parent[to] != from) visit(from, to);
        }
      }
    };
    for_each_edge([&](uint32_t, uint32_t to) { ++first[to]; });
    std::partial_sum(first.begin(), first.end(), first.begin());
    vertices.resize(first.back());
    for_each_edge([&](uint32_t from, uint32_t to) { vertices[--first[to]] = from; });
  }

  std::vector<uint32_t> first;
  std::vector<uint32_t> vertices;
};

// Lengauer and Tarjan's algorithm, in its simple form. The shorter semi-NCA is quadratic on a long list
// whose end holds many shared objects, which heaps do have.
class LengauerTarjan {
 public:
  explicit LengauerTarjan(const std::vector<uint32_t>& parent)
      : parent_(parent), ancestor_(parent), semi_(parent.size()), label_(parent.size()) {
    std::iota(semi_.begin(), semi_.end(), 0);
    std::iota(label_.begin(), label_.end(), 0);
  }

  // The immediate dominator of each vertex.
  std::vector<uint32_t> solve(const Predecessors& predecessors) {
    const uint32_t count = parent_.size();
    // Until a vertex leaves its bucket, its `dominator` is the next in that bucket.
    std::vector<uint32_t> dominator(count);
    std::vector<uint32_t> bucket(count, kNone);
    for (uint32_t vertex = count - 1; vertex > 0; --vertex) {
      uint32_t semi = parent_[vertex];
      for (const uint32_t index : Indices{predecessors.first[vertex], predecessors.first[vertex + 1]}) {
        semi = std::min(semi, semi_[evaluate(predecessors.vertices[index], vertex + 1)]);
      }
      semi_[vertex] = semi;
      dominator[vertex] = std::exchange(bucket[semi], vertex);

      const uint32_t parent = parent_[vertex];
      for (uint32_t waiting = std::exchange(bucket[parent], kNone); waiting != kNone;) {
        const uint32_t least = evaluate(waiting, vertex);
        waiting = std::exchange(dominator[waiting], semi_[least] < semi_[waiting] ? least : parent);
      }
    }
    for (uint32_t vertex = 1; vertex < count; ++vertex) {
      if (dominator[vertex] != semi_[vertex]) dominator[vertex] = dominator[dominator[vertex]];
    }
    return dominator;
  }

 private:
  // The vertex of least semidominator on the way up from `vertex`, among those from `first_linked` on.
  uint32_t evaluate(uint32_t vertex, uint32_t first_linked) {
    if (vertex < first_linked) return vertex;
    for (uint32_t above = vertex; ancestor_[above] >= first_linked; above = ancestor_[above]) {
      path_.push_back(above);
    }
    for (; !path_.empty(); path_.pop_back()) {
      const uint32_t below = path_.back();
      const uint32_t above = ancestor_[below];
      if (semi_[label_[above]] < semi_[label_[below]]) label_[below] = label_[above];
      ancestor_[below] = ancestor_[above];
    }
    return label_[vertex];
  }

  const std::vector<uint32_t>& parent_;
  std::vector<uint32_t> ancestor_;
  std::vector<uint32_t> semi_;
  std::vector<uint32_t> label_;
  std::vector<uint32_t> path_;
};

}  // namespace

DominatorTree::DominatorTree(const Graph& graph) {
  EdgeSet followed = dominating_edges(graph);
  SpanningTree tree(graph, followed);
  tree.grow_from(0);
  if (!tree.complete()) (is_from_v8(graph) ? add_leaks_as_devtools : add_leaks)(graph, followed, tree);

  const auto of_vertex = [&] {
    const Predecessors predecessors(graph, followed, tree);
    tree.vertex_of = std::vector<uint32_t>();  // the peak of memory is here
    return LengauerTarjan(tree.parent).solve(predecessors);
  }();
  order = std::move(tree.node_at);
  dominator.resize(graph.node_count());
  retained = graph.node_size;
  for (uint32_t vertex = graph.node_count() - 1; vertex > 0; --vertex) {
    const uint32_t node = order[vertex];
    dominator[node] = order[of_vertex[vertex]];
    retained[dominator[node]] += retained[node];
  }
}

}  // namespace gyre::heap
