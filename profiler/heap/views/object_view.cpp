#include <fmt/format.h>

#include <algorithm>

#include "platform/text.h"
#include "profiler/heap/dominators.h"
#include "profiler/heap/views/chain_view.h"

namespace gyre::heap {
namespace {

constexpr size_t kRowsInText = 25;

// An object, and the edge between it and the one that is being looked at, if any.
struct ObjectRow {
  uint32_t node;
  uint32_t edge = kNone;
};

class ObjectLists {
 public:
  ObjectLists(const Snapshot& snapshot, const ViewOptions& view)
      : tree(snapshot.graph), snapshot_(snapshot), graph_(snapshot.graph), most_(view.rows(kRowsInText)) {}

  void add_members(json::ObjectWriter& json, uint32_t node) const {
    json.integer("id", graph_.node_id[node]);
    json.text("class", display_name(graph_, snapshot_.classes, node));
    json.text("name", graph_.name_of(node));
    json.integer("shallow", graph_.node_size[node]);
    json.integer("retained", tree.retained[node]);
    json.boolean("leaked", snapshot_.paths().leaked[node]);
  }

  void add_list(json::ObjectWriter& json, const char* key, const std::vector<ObjectRow>& rows) const {
    json.objects(key, biggest(rows), [&](const ObjectRow& row) {
      add_members(json, row.node);
      if (row.edge == kNone) return;
      json.text("edge", edge_label(graph_, row.edge));
      json.boolean("weak", is_weak(row));
    });
  }

  std::string table(const std::vector<ObjectRow>& rows) const {
    if (rows.empty()) return "";
    Table table = {{"retained", "shallow", "id", "object"}};
    for (const ObjectRow& row : biggest(rows)) {
      std::string object = snapshot_.describe(row.node);
      if (snapshot_.paths().leaked[row.node]) object += " (leaked)";
      if (row.edge != kNone)
        object += fmt::format(", {}via {}", is_weak(row) ? "weakly " : "", edge_label(graph_, row.edge));
      table.push_back({format_bytes(tree.retained[row.node]), format_bytes(graph_.node_size[row.node]),
                       std::to_string(graph_.node_id[row.node]), object});
    }
    if (rows.size() <= most_) return text_of(table);
    return fmt::format("{}... and {} more; --top shows them\n", text_of(table), rows.size() - most_);
  }

  const DominatorTree tree;

 private:
  bool is_weak(const ObjectRow& row) const { return graph_.edge_type[row.edge] == EdgeType::kWeak; }

  std::vector<ObjectRow> biggest(std::vector<ObjectRow> rows) const {
    std::ranges::stable_sort(rows, std::greater(),
                             [&](const ObjectRow& row) { return tree.retained[row.node]; });
    rows.resize(std::min(rows.size(), most_));
    return rows;
  }

  const Snapshot& snapshot_;
  const Graph& graph_;
  size_t most_;
};

}  // namespace

std::string instances_view(const Snapshot& snapshot, const Selection& selection, const ViewOptions& view) {
  std::vector<ObjectRow> rows;
  rows.reserve(selection.objects.size());
  for (const uint32_t node : selection.objects) rows.push_back({node});
  const ObjectLists lists(snapshot, view);
  if (!view.json) {
    return fmt::format("{} of {}\n\n{}", count_text(rows.size(), "instance"), printable(selection.name),
                       lists.table(rows));
  }
  json::ObjectWriter json;
  json.text("class", selection.name);
  json.integer("count", rows.size());
  lists.add_list(json, "instances", rows);
  return json.finish() + "\n";
}

std::string object_view(const Snapshot& snapshot, uint32_t node, const ViewOptions& view) {
  const Graph& graph = snapshot.graph;
  std::vector<ObjectRow> holds;
  std::vector<ObjectRow> held_by;
  for (const uint32_t edge : graph.edges_of(node)) holds.push_back({graph.edge_target[edge], edge});
  for (const uint32_t owner : graph.nodes()) {
    for (const uint32_t edge : graph.edges_of(owner)) {
      if (graph.edge_target[edge] == node) held_by.push_back({owner, edge});
    }
  }
  const ObjectLists lists(snapshot, view);
  const uint32_t dominator = lists.tree.dominator[node];
  if (!view.json) {
    return fmt::format("{}{}\nDominated by {} @{}\n\nHeld by {}\n{}\nHolds {}\n{}", lists.table({{node}}),
                       stack_text(graph, node), printable(snapshot.describe(dominator)),
                       graph.node_id[dominator], count_text(held_by.size(), "reference"),
                       lists.table(held_by), count_text(holds.size(), "reference"), lists.table(holds));
  }
  json::ObjectWriter json;
  lists.add_members(json, node);
  json.integer("dominator", graph.node_id[dominator]);
  add_stack(json, graph, node);
  lists.add_list(json, "held_by", held_by);
  lists.add_list(json, "holds", holds);
  return json.finish() + "\n";
}

}  // namespace gyre::heap
