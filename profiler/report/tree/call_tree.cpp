#include "profiler/report/tree/call_tree.h"

#include <absl/container/flat_hash_set.h>

namespace gyre::report {

// Finds a node by its parent and its function. It keeps only indexes, since a tree may have millions.
class CallTree::Children {
 public:
  Children(const std::vector<Node>& nodes, size_t expected) : indexes_(0, Key{&nodes}, Key{&nodes}) {
    indexes_.reserve(expected);
  }
  // The first node that is like this one, which may be itself.
  uint32_t first_like(uint32_t node) { return *indexes_.insert(node).first; }

 private:
  struct Key {
    const std::vector<Node>* nodes;

    std::pair<uint32_t, uint32_t> of(uint32_t node) const {
      return {(*nodes)[node].parent, (*nodes)[node].function};
    }
    size_t operator()(uint32_t node) const { return absl::HashOf(of(node)); }
    bool operator()(uint32_t one, uint32_t other) const { return of(one) == of(other); }
  };

  absl::flat_hash_set<uint32_t, Key, Key> indexes_;
};

CallTree::CallTree(const Profile& profile, Grouping grouping,
                   std::initializer_list<const std::vector<Weight>*> sets)
    : profile_(profile),
      category_of_function_(profile.functions.size(), kNone),
      nodes_{{.parent = kNone, .function = kNone}},
      node_of_stack_(profile.stacks.size(), kNone) {
  absl::flat_hash_map<std::string_view, uint32_t> by_name, threads_by_name;
  for (const model::Function& function : profile.functions) {
    const auto own = static_cast<uint32_t>(grouped_.size());
    grouped_.push_back(grouping.by_name ? by_name.try_emplace(function.name, own).first->second : own);
  }
  nodes_.reserve(profile.stacks.size() + profile.threads.size() + 2);
  Children children(nodes_, profile.stacks.size());
  for (const model::Thread& thread : profile.threads) {
    if (grouping.by_thread && threads_by_name.try_emplace(thread.name, function_count()).second)
      thread_names_.push_back({.name = thread.name});
    root_of_thread_.push_back(grouping.by_thread ? child(kRoot, threads_by_name[thread.name], children)
                                                 : kRoot);
  }
  for (const std::vector<Weight>* weights : sets) {
    for (const Weight& weight : *weights) add(weight, children);
  }
  mark_outermost();
}

const model::Function& CallTree::function(uint32_t index) const {
  const size_t real = profile_.functions.size();
  return index < real ? profile_.functions[index] : thread_names_[index - real];
}

std::vector<std::string_view> CallTree::names_to_root(uint32_t node) const {
  std::vector<std::string_view> names;
  for (; node != kRoot; node = nodes_[node].parent) names.push_back(name(node));
  return names;
}

const model::Category& CallTree::category(uint32_t function) const {
  static constexpr model::Category kUnknown{model::FrameKind::kOther};
  const bool known = function < category_of_function_.size() && category_of_function_[function] != kNone;
  return known ? profile_.categories[category_of_function_[function]] : kUnknown;
}

uint32_t CallTree::child(uint32_t parent, uint32_t function, Children& children) {
  const auto added = static_cast<uint32_t>(nodes_.size());
  nodes_.push_back({.parent = parent, .function = function, .next_sibling = nodes_[parent].first_child});
  const uint32_t node = children.first_like(added);
  if (node == added) {
    nodes_[parent].first_child = node;
  } else {
    nodes_.pop_back();
  }
  return node;
}

uint32_t CallTree::find(uint32_t root, uint32_t stack) const {
  if (stack == kNone) return root;
  if (root == kRoot) return node_of_stack_[stack];
  const auto found = node_under_thread_.find(std::pair(root, stack));
  return found == node_under_thread_.end() ? kNone : found->second;
}

uint32_t CallTree::node_of(uint32_t thread, uint32_t stack) const {
  return find(root_of_thread_[thread], stack);
}

void CallTree::add(const Weight& weight, Children& children) {
  const uint32_t root = root_of_thread_[weight.thread];
  std::vector<uint32_t> missing;
  uint32_t stack = weight.stack;
  for (; find(root, stack) == kNone; stack = profile_.stacks[stack].prefix) missing.push_back(stack);
  for (uint32_t node = find(root, stack); !missing.empty(); missing.pop_back()) {
    stack = missing.back();
    const uint32_t function = grouped_[profile_.leaf(stack).function];
    if (category_of_function_[function] == kNone)
      category_of_function_[function] = profile_.stacks[stack].category;
    node = child(node, function, children);
    (root == kRoot ? node_of_stack_[stack] : node_under_thread_[{root, stack}]) = node;
  }
}

void CallTree::mark_outermost() {
  outermost_.resize(nodes_.size());
  std::vector<uint32_t> on_path(function_count());
  for (uint32_t node = nodes_[kRoot].first_child; node != kNone;) {
    outermost_[node] = on_path[nodes_[node].function]++ == 0;
    uint32_t next = nodes_[node].first_child;
    for (; next == kNone && node != kRoot; node = nodes_[node].parent) {
      --on_path[nodes_[node].function];
      next = nodes_[node].next_sibling;
    }
    node = next;
  }
}

Values CallTree::self_values(const std::vector<Weight>& weights, double Weight::*field) const {
  Values self(nodes_.size());
  for (const Weight& weight : weights) self[node_of(weight.thread, weight.stack)] += weight.*field;
  return self;
}

Values CallTree::total_values(Values self) const {
  for (size_t node = nodes_.size() - 1; node > kRoot; --node) self[nodes_[node].parent] += self[node];
  return self;
}

Values CallTree::function_self(const Values& self) const {
  Values sums(function_count());
  for (size_t node = kRoot + 1; node < nodes_.size(); ++node) sums[nodes_[node].function] += self[node];
  return sums;
}

Values CallTree::function_total(const Values& total) const {
  Values sums(function_count());
  for (size_t node = kRoot + 1; node < nodes_.size(); ++node) {
    if (outermost_[node]) sums[nodes_[node].function] += total[node];
  }
  return sums;
}

}  // namespace gyre::report
