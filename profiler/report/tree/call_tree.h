#pragma once

#include <absl/container/flat_hash_map.h>

#include "profiler/report/selection/selection.h"

namespace gyre::report {

// A number for each node of a tree, or for each of its functions.
using Values = std::vector<double>;

struct Grouping {
  bool by_name = false;    // functions with one name are one function
  bool by_thread = false;  // each stack begins with its thread's name
};

// Stacks merged by function. It holds only the shape, so several sets of values can share it.
class CallTree {
 public:
  static constexpr uint32_t kRoot = 0;

  struct Node {
    uint32_t parent;  // a lower index
    uint32_t function;
    uint32_t first_child = kNone;
    uint32_t next_sibling = kNone;
  };

  // It has a node for every stack in the sets, and only those may be asked about.
  CallTree(const Profile& profile, Grouping grouping, std::initializer_list<const std::vector<Weight>*> sets);

  const std::vector<Node>& nodes() const { return nodes_; }
  size_t function_count() const { return profile_.functions.size() + thread_names_.size(); }
  const model::Function& function(uint32_t index) const;
  std::string_view name(uint32_t node) const { return function(nodes_[node].function).name; }
  // Those of the node and of its callers, innermost first.
  std::vector<std::string_view> names_to_root(uint32_t node) const;
  // The category in which the function was first seen.
  const model::Category& category(uint32_t function) const;
  uint32_t node_of(uint32_t thread, uint32_t stack) const;

  Values self_values(const std::vector<Weight>& weights, double Weight::*field = &Weight::value) const;
  Values total_values(Values self) const;
  Values function_self(const Values& self) const;
  // A recursive function counts once in each stack.
  Values function_total(const Values& total) const;

 private:
  class Children;

  uint32_t child(uint32_t parent, uint32_t function, Children& children);
  void add(const Weight& weight, Children& children);
  uint32_t find(uint32_t root, uint32_t stack) const;
  void mark_outermost();

  const Profile& profile_;
  std::vector<uint32_t> grouped_;  // for each of the profile's functions, the one that stands for it
  std::vector<model::Function> thread_names_;
  std::vector<uint32_t> category_of_function_;
  std::vector<uint32_t> root_of_thread_;
  std::vector<Node> nodes_;
  std::vector<bool> outermost_;  // no caller of the node has its function
  // Where each stack leads: the vector for stacks under the root, the map for those under a thread.
  std::vector<uint32_t> node_of_stack_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> node_under_thread_;
};

}  // namespace gyre::report
