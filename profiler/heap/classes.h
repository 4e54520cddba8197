#pragma once

#include <span>
#include <string>
#include <vector>

#include "profiler/heap/graph.h"

namespace gyre::heap {

enum class Grouping {
  kByClass,  // the name of an `object` or `native` node, and otherwise its type in brackets: "(string)"
  kByName,   // every node's name, unless that is its contents
};

// Whether nodes of a type are named by what they say: strings, and Julia's symbols and types.
bool is_named_by_contents(const std::string& type);

// The class of every node. Synthetic nodes have none.
class Classes {
 public:
  explicit Classes(const Graph& graph, Grouping grouping = Grouping::kByClass);

  uint32_t size() const { return names_.size(); }
  uint32_t of(uint32_t node) const { return class_of_[node]; }
  const std::string& name(uint32_t index) const { return names_[index]; }
  // kNone if there is no such class.
  uint32_t find(std::string_view name) const;
  std::span<const uint32_t> instances(uint32_t index) const {
    return {instances_.data() + first_instance_[index], instances_.data() + first_instance_[index + 1]};
  }

 private:
  void list_instances();

  std::vector<std::string> names_;
  std::vector<uint32_t> class_of_;
  std::vector<uint32_t> first_instance_;
  std::vector<uint32_t> instances_;
};

}  // namespace gyre::heap
