#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <set>

#include "profiler/heap/chains.h"
#include "profiler/heap/class_sizes.h"
#include "profiler/heap/graph_builder.h"
#include "profiler/heap/reachable_sizes.h"
#include "profiler/heap/views/selection.h"
#include "profiler/heap/views/views.h"
#include "tests/heap/heap_command.h"

namespace gyre::heap {
namespace {

using Nodes = std::set<uint32_t>;

class Sketch {
 public:
  uint32_t add(const std::string& name, uint64_t size = 8) {
    return builder.add_node(GraphBuilder::NodeType::kObject, builder.intern(name), size);
  }
  void link(uint32_t owner, uint32_t target, EdgeType type = EdgeType::kProperty) {
    builder.add_edge(owner, type, next_, target);
  }
  // Returns the last of them.
  uint32_t add_list(uint32_t owner, const std::string& name, uint32_t length) {
    for (const uint32_t string = builder.intern(name); length > 0; --length) {
      const uint32_t node = builder.add_node(GraphBuilder::NodeType::kObject, string, 8);
      link(std::exchange(owner, node), node);
    }
    return owner;
  }

  GraphBuilder builder;

 private:
  uint32_t next_ = builder.intern("next");
};

// Sparse or dense, with cycles, weak edges and leaks, and at times more classes than one pass serves.
Graph random_graph(unsigned seed) {
  std::mt19937 random(seed);
  const uint32_t nodes = 1 + random() % 150;
  const uint32_t classes = 1 + random() % (seed % 4 == 0 ? 200 : 6);
  Sketch sketch;
  for (uint32_t node = 1; node <= nodes; ++node) {
    sketch.add("C" + std::to_string(random() % classes), random() % 1000);
    if (random() % 12 != 0) sketch.link(node - 1 - random() % std::min(node, 1 + seed % 7), node);
  }
  for (uint32_t extra = random() % (nodes * (1 + seed % 3)); extra > 0; --extra) {
    sketch.link(random() % (nodes + 1), random() % (nodes + 1),
                random() % 5 == 0 ? EdgeType::kWeak : EdgeType::kProperty);
  }
  return sketch.builder.finish();
}

Nodes one_step_from(const Graph& graph, const Nodes& from) {
  Nodes found = from;
  for (const uint32_t node : from) {
    for (const uint32_t edge : graph.edges_of(node)) {
      if (graph.edge_type[edge] != EdgeType::kWeak) found.insert(graph.edge_target[edge]);
    }
  }
  return found;
}

std::vector<bool> reached_from(const Graph& graph, std::vector<uint32_t> pending, uint32_t avoided = kNone) {
  std::vector<bool> reached(graph.node_count());
  while (!pending.empty()) {
    const uint32_t node = pending.back();
    pending.pop_back();
    if (node == avoided || reached[node]) continue;
    reached[node] = true;
    for (const uint32_t edge : graph.edges_of(node)) {
      if (graph.edge_type[edge] != EdgeType::kWeak) pending.push_back(graph.edge_target[edge]);
    }
  }
  return reached;
}

// By the definition: what is lost with the node. Leaked nodes are measured from the heads of the leaks.
Nodes dominated_by(const Graph& graph, uint32_t node, const std::vector<bool>& live,
                   std::vector<uint32_t> heads) {
  const auto still_live = reached_from(graph, {0}, node);
  const auto still_hanging = reached_from(graph, std::move(heads), node);
  Nodes lost;
  for (const uint32_t other : graph.nodes()) {
    if (live[other] ? !still_live[other] : !still_hanging[other]) lost.insert(other);
  }
  return lost;
}

uint64_t size_of(const Graph& graph, const Nodes& nodes) {
  uint64_t size = 0;
  for (const uint32_t node : nodes) size += graph.node_size[node];
  return size;
}

TEST(HeapSizes, MatchTheirDefinitionsOnRandomGraphs) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    const Graph graph = random_graph(seed);
    const Classes classes(graph);
    const DominatorTree tree(graph);
    const auto sizes = class_sizes(graph, classes, tree);
    std::vector<uint32_t> all(classes.size());
    std::iota(all.begin(), all.end(), 0);
    const auto reachable = reachable_sizes(graph, classes, all);
    const auto live = reached_from(graph, {0});
    const auto heads = leak_heads(graph, strong_edges(graph), live);

    for (const uint32_t index : all) {
      const Nodes instances(classes.instances(index).begin(), classes.instances(index).end());
      Nodes retained;
      for (const uint32_t node : instances) {
        Nodes own = dominated_by(graph, node, live, heads);
        ASSERT_EQ(tree.retained[node], size_of(graph, own)) << node;
        for (const uint32_t other : graph.nodes())
          ASSERT_TRUE(tree.dominator[other] != node || own.contains(other));
        retained.merge(own);
      }
      const auto reached = reached_from(graph, {instances.begin(), instances.end()});
      ASSERT_EQ(sizes[index].count, instances.size());
      ASSERT_EQ(sizes[index].shallow, size_of(graph, instances));
      ASSERT_EQ(sizes[index].depth2, size_of(graph, one_step_from(graph, instances)));
      ASSERT_EQ(reachable[index],
                std::inner_product(reached.begin(), reached.end(), graph.node_size.begin(), 0UL));
      ASSERT_EQ(sizes[index].retained, size_of(graph, retained));
    }
  }
}

TEST(HeapChains, AreShortestOnRandomGraphs) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const Snapshot snapshot(random_graph(seed));
    const Graph& graph = snapshot.graph;
    Chains chains(graph, snapshot.classes, snapshot.paths());
    Nodes near{0};
    for (size_t distance = 1, known = 0; std::exchange(known, near.size()) != near.size(); ++distance) {
      for (const uint32_t node : one_step_from(graph, near)) {
        if (!near.insert(node).second) continue;
        ASSERT_EQ(chains.merge({&node, 1})[0].length, distance);
        uint32_t owner = 0;
        for (const Step& step : chains.steps(node)) {
          ASSERT_TRUE(step.edge >= graph.first_edge[owner] && step.edge < graph.first_edge[owner + 1]);
          ASSERT_EQ(owner = graph.edge_target[step.edge], step.node);
        }
        ASSERT_EQ(owner, node);
      }
    }
    for (const uint32_t node : graph.nodes()) ASSERT_EQ(snapshot.paths().leaked[node], !near.contains(node));
  }
}

TEST(HeapChains, KeepBothEndsAndTheirTrueLengthWhereverTheyJoin) {
  Sketch sketch;
  const uint32_t end = sketch.add_list(GraphBuilder::kRoot, "Link", 1000);  // the link at depth N is node N
  std::vector<std::pair<uint32_t, uint32_t>> leaves{{end, 1000}};
  for (const uint32_t depth : {50, 100, 199, 200, 500, 950}) {
    leaves.emplace_back(sketch.add_list(depth, "Leaf", 1), depth + 1);
  }
  const Snapshot snapshot(sketch.builder.finish());
  Chains chains(snapshot.graph, snapshot.classes, snapshot.paths());
  for (const auto& [leaf, length] : leaves) {
    chains.merge({&leaf, 1});
    const std::vector<Step> steps = chains.steps(leaf);
    ASSERT_EQ(steps.size(), std::min(length, 201U));
    EXPECT_EQ(steps.front().node, 1);
    EXPECT_EQ(steps.back().node, leaf);
    if (length <= 200) continue;
    EXPECT_EQ(steps[99].node, 100);
    EXPECT_EQ(steps[100].skipped, length - 200);
    EXPECT_EQ(steps[101].node, length - 99);
  }
}

TEST(HeapChains, OfOneShapeAreMergedWhateverTheIndex) {
  Sketch sketch;
  const uint32_t array = sketch.add_list(sketch.builder.add_group(GraphBuilder::kRoot, "g_all"), "Array", 1);
  for (uint32_t i = 0; i < 5; ++i) sketch.builder.add_edge(array, EdgeType::kElement, i, sketch.add("Item"));
  sketch.add_list(array, "Item", 1);
  const Snapshot snapshot(sketch.builder.finish());
  Chains chains(snapshot.graph, snapshot.classes, snapshot.paths());
  const auto groups = chains.merge(select_objects(snapshot, "Item").objects);
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(groups[0].count, 5);
  EXPECT_EQ(groups[1].count, 1);
  EXPECT_EQ(chains.root(groups[0].example), "g_all");
}

TEST(HeapChains, OfALeakBeginAtWhatNothingElseHolds) {
  Sketch sketch;
  const uint32_t buffer = sketch.add("Buffer");
  const uint32_t first = sketch.add("Twin");
  const uint32_t second = sketch.add_list(first, "Twin", 1);
  sketch.link(second, first);
  sketch.link(second, buffer);
  const Snapshot snapshot(sketch.builder.finish());
  Chains chains(snapshot.graph, snapshot.classes, snapshot.paths());
  EXPECT_EQ(chains.merge({&buffer, 1})[0].length, 3);
  EXPECT_EQ(chains.root(buffer), "(leaked)");
}

// The list is closed to a ring, and its end holds many objects that the root holds too.
TEST(HeapAnalyses, GoThroughAChainOfTenMillion) {
  constexpr uint32_t kLength = 10'000'000;
  Sketch sketch;
  const uint32_t end = sketch.add_list(GraphBuilder::kRoot, "Link", kLength);
  sketch.link(end, 1);
  for (int i = 0; i < 100'000; ++i) sketch.link(GraphBuilder::kRoot, sketch.add_list(end, "Shared", 1));
  const Snapshot snapshot(sketch.builder.finish());
  const uint32_t links = snapshot.classes.find("Link");

  EXPECT_EQ(class_sizes(snapshot.graph, snapshot.classes, DominatorTree(snapshot.graph))[links].retained,
            8 * kLength);
  EXPECT_EQ(reachable_sizes(snapshot.graph, snapshot.classes, {&links, 1})[0], 8 * (kLength + 100'000));
  Chains chains(snapshot.graph, snapshot.classes, snapshot.paths());
  chains.merge({&end, 1});
  EXPECT_EQ(chains.steps(end)[100].skipped, kLength - 200);
}

Snapshot shop(int cached, int queued, int temporaries) {
  Sketch sketch;
  const auto fill = [&](const char* root, const char* name, int count) {
    const uint32_t group = sketch.builder.add_group(GraphBuilder::kRoot, root);
    for (int i = 0; i < count; ++i) sketch.add_list(group, name, 1);
  };
  fill("g_cache", "Order", cached);
  fill("g_queue", "Order", queued);
  fill("g_scratch", "Temporary", temporaries);
  return Snapshot(sketch.builder.finish());
}

TEST(HeapDiff, FollowsAVectorThatHasMovedToALargerBlock) {
  const auto vector_of = [](int orders) {
    Sketch sketch;
    const uint32_t block = sketch.add_list(0, std::to_string(orders * 8) + " bytes held by g_orders", 1);
    for (int i = 0; i < orders; ++i) sketch.add_list(block, "Order", 1);
    return Snapshot(sketch.builder.finish());
  };
  EXPECT_NE(diff_view(vector_of(20), vector_of(50), {}).find("+30 of them held like this"),
            std::string::npos);
}

TEST(HeapDiff, NamesTheChainThatGrewAndNotTheBiggest) {
  const auto diff = test::parse_json(diff_view(shop(100, 2, 9), shop(100, 12, 3), {.json = true, .top = {}}));
  ASSERT_EQ(diff["classes"].Size(), 1);
  const test::Json& grown = diff["classes"][0];
  EXPECT_EQ(test::text_of(grown["name"]), "Order");
  EXPECT_EQ(grown["count"].GetInt(), 10);
  EXPECT_EQ(grown["shallow"].GetInt(), 80);
  EXPECT_EQ(test::text_of(grown["chain"]["root"]), "g_queue");
  EXPECT_EQ(diff["count"].GetInt(), 4);
}

}  // namespace
}  // namespace gyre::heap
