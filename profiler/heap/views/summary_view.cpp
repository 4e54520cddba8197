#include "profiler/heap/views/views.h"

#include <fmt/format.h>

#include <algorithm>

#include "json/object_writer.h"
#include "platform/text.h"
#include "profiler/heap/chains.h"
#include "profiler/heap/class_sizes.h"
#include "profiler/heap/reachable_sizes.h"

namespace gyre::heap {
namespace {

constexpr size_t kClassesInText = 25;
constexpr size_t kRetainers = 10;
constexpr size_t kLeaksInText = 10;
// In JSON, rows past the first pass get a reachable size while that takes no more steps than this.
constexpr size_t kCheapSteps = 20'000'000;

struct Tally {
  uint64_t count = 0;
  uint64_t bytes = 0;
};

struct Row : ClassSizes {
  uint32_t index;
  Tally leaked;
  std::optional<uint64_t> reachable;
};

class Summary {
 public:
  Summary(const Snapshot& snapshot, const SummaryOptions& options, const ViewOptions& view)
      : snapshot_(snapshot), graph_(snapshot.graph), classes_(snapshot.classes), options_(options) {
    measure();
    if (options.sort == "reachable") add_reachable(rows_.size());
    std::ranges::sort(rows_, [&](const Row& a, const Row& b) {
      return sort_key(a) != sort_key(b) ? sort_key(a) > sort_key(b) : name(a) < name(b);
    });
    shown_ = std::min(rows_.size(), view.rows(kClassesInText));
    const size_t cheap =
        kClassesPerPass * (1 + kCheapSteps / (size_t{graph_.edge_count()} + graph_.node_count()));
    if (options.sort != "reachable") add_reachable(view.top ? shown_ : std::min(shown_, cheap));
  }

  std::string text() const {
    std::string text = fmt::format("{}, {}, {}\n\n", count_text(total_.count, "object"),
                                   count_text(graph_.edge_count(), "reference"), format_bytes(total_.bytes));
    Table table = {{"count", "shallow", "unused", "depth-2", "reachable", "retained", "class"}};
    for (const Row& row : std::span(rows_).first(shown_)) {
      table.push_back({std::to_string(row.count), format_bytes(row.shallow),
                       row.unused == 0 ? "" : format_bytes(row.unused), format_bytes(row.depth2),
                       format_bytes(row.reachable.value_or(0)), format_bytes(row.retained), name(row)});
    }
    if (!has_types(graph_)) {
      for (std::vector<std::string>& line : table) line.erase(line.begin() + 2);
    }
    text += text_of(table);
    if (shown_ < rows_.size())
      text += fmt::format("... and {} more; --top shows them\n", rows_.size() - shown_);
    return text + retainers_text() + leaks_text();
  }

  std::string json() const {
    json::ObjectWriter json;
    json.integer("nodes", graph_.node_count());
    json.integer("edges", graph_.edge_count());
    json.integer("bytes", total_.bytes);
    json.object("leaked", [&] {
      json.integer("count", leaked_.count);
      json.integer("bytes", leaked_.bytes);
    });
    json.objects("classes", std::span(rows_).first(shown_), [&](const Row& row) { add_members(json, row); });
    json.objects("retainers", retainers_, [&](const Retainer& retainer) {
      json.integer("id", graph_.node_id[retainer.node]);
      json.text("class", display_name(graph_, classes_, retainer.node));
      json.integer("retained", retainer.retained);
    });
    return json.finish() + "\n";
  }

 private:
  struct Retainer {
    uint32_t node;
    uint64_t retained;
  };

  const std::string& name(const Row& row) const { return classes_.name(row.index); }

  uint64_t sort_key(const Row& row) const {
    if (options_.sort == "retained") return row.retained;
    if (options_.sort == "count") return row.count;
    if (options_.sort == "shallow") return row.shallow;
    if (options_.sort == "unused") return row.unused;
    if (options_.sort == "depth2") return row.depth2;
    return options_.sort == "reachable" ? row.reachable.value_or(0) : 0;
  }

  void measure() {
    const DominatorTree tree(graph_);
    const std::vector<ClassSizes> sizes = class_sizes(graph_, classes_, tree);
    std::vector<bool> chosen(classes_.size());
    for (const uint32_t index : Indices{0, classes_.size()}) {
      Row row{sizes[index], index, {}, {}};
      for (const uint32_t node : classes_.instances(index)) {
        if (snapshot_.paths().leaked[node])
          row.leaked = {row.leaked.count + 1, row.leaked.bytes + graph_.node_size[node]};
      }
      total_ = {total_.count + row.count, total_.bytes + row.shallow};
      leaked_ = {leaked_.count + row.leaked.count, leaked_.bytes + row.leaked.bytes};
      chosen[index] = name(row).find(options_.filter) != std::string::npos &&
                      row.retained >= options_.min_size && (!options_.leaked_only || row.leaked.count > 0);
      if (chosen[index]) rows_.push_back(row);
    }
    find_retainers(tree, chosen);
  }

  // Of a list only the head counts, or its links would fill the table. A named root counts as well.
  void find_retainers(const DominatorTree& tree, const std::vector<bool>& chosen) {
    const bool unfiltered = options_.filter.empty() && !options_.leaked_only;
    for (const uint32_t node : Indices{1, graph_.node_count()}) {
      const uint64_t retained = tree.retained[node];
      if (retained == 0 || (retainers_.size() == kRetainers && retained <= retainers_.back().retained))
        continue;
      const uint32_t index = classes_.of(node);
      const uint32_t above = tree.dominator[node];
      if (index == kNone ? above == 0 || !unfiltered : !chosen[index] || index == classes_.of(above))
        continue;
      if (options_.leaked_only && !snapshot_.paths().leaked[node]) continue;
      retainers_.insert(std::ranges::upper_bound(retainers_, retained, std::greater(), &Retainer::retained),
                        {node, retained});
      retainers_.resize(std::min(retainers_.size(), kRetainers));
    }
  }

  void add_reachable(size_t rows) {
    std::vector<uint32_t> wanted(rows);
    for (size_t i = 0; i < rows; ++i) wanted[i] = rows_[i].index;
    const std::vector<uint64_t> sizes = reachable_sizes(graph_, classes_, wanted);
    for (size_t i = 0; i < rows; ++i) rows_[i].reachable = sizes[i];
  }

  void add_members(json::ObjectWriter& json, const Row& row) const {
    json.text("name", name(row));
    json.integer("count", row.count);
    json.integer("shallow", row.shallow);
    if (has_types(graph_)) json.integer("unused", row.unused);
    json.integer("depth2", row.depth2);
    json.integer("reachable", row.reachable);
    json.integer("retained", row.retained);
    json.integer("leaked", row.leaked.count);
  }

  std::string retainers_text() const {
    if (retainers_.empty()) return "";
    Table table = {{"retained", "id", "object"}};
    for (const auto& [node, retained] : retainers_) {
      table.push_back(
          {format_bytes(retained), std::to_string(graph_.node_id[node]), snapshot_.describe(node)});
    }
    return "\nBiggest retainers\n" + text_of(table);
  }

  std::string leaks_text() const {
    if (leaked_.count == 0) return "";
    std::vector<Row> leaks = rows_;
    std::erase_if(leaks, [](const Row& row) { return row.leaked.count == 0; });
    std::ranges::stable_sort(leaks, std::greater(), [](const Row& row) { return row.leaked.bytes; });
    Table table = {{"leaked", "size", "class"}};
    for (const Row& row : std::span(leaks).first(std::min(leaks.size(), kLeaksInText))) {
      table.push_back({std::to_string(row.leaked.count), format_bytes(row.leaked.bytes), name(row)});
    }
    return fmt::format("\nLeaked: {} that no root reaches, {}\n{}", count_text(leaked_.count, "object"),
                       format_bytes(leaked_.bytes), leaks.empty() ? "" : text_of(table));
  }

  const Snapshot& snapshot_;
  const Graph& graph_;
  const Classes& classes_;
  const SummaryOptions& options_;
  std::vector<Row> rows_;
  size_t shown_ = 0;
  std::vector<Retainer> retainers_;
  Tally total_;
  Tally leaked_;
};

}  // namespace

std::string summary_view(const Snapshot& snapshot, const SummaryOptions& summary, const ViewOptions& view) {
  const Summary measured(snapshot, summary, view);
  return view.json ? measured.json() : measured.text();
}

}  // namespace gyre::heap
