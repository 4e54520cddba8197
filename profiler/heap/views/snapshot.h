#pragma once

#include <optional>
#include <string>
#include <vector>

#include "profiler/heap/classes.h"
#include "profiler/heap/shortest_paths.h"

namespace gyre::heap {

// A graph, with what every view needs of it.
class Snapshot {
 public:
  explicit Snapshot(Graph read, Grouping grouping = Grouping::kByClass);

  // A node's class, and its name if that says more.
  std::string describe(uint32_t node) const;

  // Found on first use, so that it need not be in memory while dominators are worked out.
  const ShortestPaths& paths() const;

  const Graph graph;
  const Classes classes;

 private:
  mutable std::optional<ShortestPaths> paths_;
};

struct ViewOptions {
  bool json = false;
  std::optional<size_t> top;  // the most rows to show; each view has a default for text and one for JSON

  size_t rows(size_t in_text, size_t in_json = SIZE_MAX) const {
    return top.value_or(json ? in_json : in_text);
  }
};

}  // namespace gyre::heap
