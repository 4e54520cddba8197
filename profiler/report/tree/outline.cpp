#include "profiler/report/tree/outline.h"

#include <algorithm>

namespace gyre::report {
namespace {

// Inverting costs the sum of the depths of all stacks, so it stops somewhere.
constexpr uint32_t kMaxCallers = 2048;

// Part of the value of a row of an inverted outline, and the node to which its stack has been followed.
struct Strand {
  uint32_t node;
  double value;
};

struct Branch {
  OutlineRow row;
  uint32_t frames;  // from the root, with none folded
  std::vector<Strand> strands = {};
};

class Outliner {
 public:
  Outliner(const CallTree& tree, const Values& self, const OutlineOptions& options)
      : tree_(tree), self_(self), total_(tree.total_values(self)), options_(options) {}

  std::vector<OutlineRow> run() {
    std::vector<Branch> pending;
    push(options_.inverted ? leaves() : callees(CallTree::kRoot), 0, 0, pending);
    std::vector<OutlineRow> rows;
    while (!pending.empty()) {
      Branch branch = std::move(pending.back());
      pending.pop_back();
      std::vector<Branch> children = children_of(branch);
      while (options_.fold_recursion && only_recurses(branch, children)) {
        ++branch.row.repeats;
        ++branch.frames;
        branch.row.self += children[0].row.self;
        branch.row.node = children[0].row.node;
        branch.strands = std::move(children[0].strands);
        children = children_of(branch);
      }
      rows.push_back(branch.row);
      push(std::move(children), branch.row.depth + 1, branch.frames, pending);
    }
    return rows;
  }

 private:
  static bool only_recurses(const Branch& branch, const std::vector<Branch>& children) {
    return children.size() == 1 && children[0].row.function == branch.row.function &&
           children[0].row.total >= branch.row.total * (1 - 1e-12);
  }

  // So that the first to be shown is on top.
  void push(std::vector<Branch> children, uint32_t depth, uint32_t frames,
            std::vector<Branch>& pending) const {
    std::erase_if(children, [&](const Branch& child) { return child.row.total < options_.min_total; });
    std::ranges::sort(children, std::greater(), [&](const Branch& child) {
      return std::tuple(options_.by_name ? 0 : -child.row.total, tree_.function(child.row.function).name,
                        child.row.function);
    });
    for (Branch& child : children) {
      child.row.depth = depth;
      child.frames = frames + 1;
      pending.push_back(std::move(child));
    }
  }

  std::vector<Branch> children_of(const Branch& branch) const {
    return options_.inverted ? callers(branch) : callees(branch.row.node);
  }

  std::vector<Branch> callees(uint32_t parent) const {
    std::vector<Branch> children;
    const auto& nodes = tree_.nodes();
    for (uint32_t node = nodes[parent].first_child; node != kNone; node = nodes[node].next_sibling) {
      if (total_[node] > 0)
        children.push_back({{0, nodes[node].function, node, 1, self_[node], total_[node]}, 0});
    }
    return children;
  }

  std::vector<Branch> leaves() const {
    std::vector<Strand> strands;
    for (uint32_t node = 0; node < self_.size(); ++node) {
      if (self_[node] > 0) strands.push_back({node, self_[node]});
    }
    std::vector<Branch> roots = by_function(strands);
    for (Branch& root : roots) root.row.self = root.row.total;
    return roots;
  }

  std::vector<Branch> callers(const Branch& branch) const {
    if (branch.frames >= kMaxCallers) return {};
    std::vector<Strand> strands;
    for (const Strand& strand : branch.strands) {
      const uint32_t caller = tree_.nodes()[strand.node].parent;
      if (caller != CallTree::kRoot) strands.push_back({caller, strand.value});
    }
    return by_function(strands);
  }

  std::vector<Branch> by_function(const std::vector<Strand>& strands) const {
    std::vector<Branch> branches;
    absl::flat_hash_map<uint32_t, size_t> indexes;
    for (const Strand& strand : strands) {
      const uint32_t function = tree_.nodes()[strand.node].function;
      const auto [entry, added] = indexes.try_emplace(function, branches.size());
      if (added) branches.push_back({{0, function, kNone, 1, 0, 0}, 0});
      branches[entry->second].row.total += strand.value;
      branches[entry->second].strands.push_back(strand);
    }
    return branches;
  }

  const CallTree& tree_;
  const Values& self_;
  Values total_;
  OutlineOptions options_;
};

}  // namespace

std::vector<OutlineRow> outline(const CallTree& tree, const Values& self, const OutlineOptions& options) {
  return Outliner(tree, self, options).run();
}

std::string label_of(const CallTree& tree, const OutlineRow& row) {
  const std::string name(tree.function(row.function).name);
  return row.repeats > 1 ? name + " ×" + std::to_string(row.repeats) : name;
}

}  // namespace gyre::report
