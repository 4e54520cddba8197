#pragma once

#include <span>
#include <string>
#include <vector>

#include "profiler/heap/classes.h"
#include "profiler/heap/shortest_paths.h"

namespace gyre::heap {

// One edge of a chain, or the skip edge that stands for those left out of a long one.
struct Step {
  uint32_t node = kNone;  // where the edge leads
  uint32_t edge = kNone;  // kNone into the head of a leak
  uint32_t skipped = 0;   // above 0 for the skip edge
};

// The objects whose chains have one shape: the same root, classes and edge names, whatever the indices.
struct ChainGroup {
  uint64_t shape = 0;  // a hash of the names, so that it means the same in another graph
  uint32_t example = kNone;
  uint32_t length = 0;
  uint64_t count = 0;
  uint64_t bytes = 0;
};

// The shortest chains from the roots to chosen objects, after the design of the JDK's leak profiler.
// A chain is stored from its leaf up to the first edge that is stored already, so common parts exist once.
class Chains {
 public:
  // A longer chain than twice this keeps this many edges at each end.
  static constexpr uint32_t kKeptAtEachEnd = 100;
  static constexpr std::string_view kLeaked = "(leaked)";

  // Whether blocks that are named by their size make for another shape when it changes, as a vector's does.
  enum class Sizes : uint8_t { kCounted, kIgnored };

  Chains(const Graph& graph, const Classes& classes, const ShortestPaths& paths,
         Sizes sizes = Sizes::kCounted);

  // Stores the chains of `objects`, and merges them. The commonest shape comes first, then the shortest.
  std::vector<ChainGroup> merge(std::span<const uint32_t> objects);

  // Of an object whose chain is stored: the name of its root, and its steps from there.
  std::string_view root(uint32_t object) const;
  std::vector<Step> steps(uint32_t object) const;

 private:
  // The parent edge of a node, with what is true of the chain that ends there.
  struct StoredEdge {
    uint64_t shape;
    uint32_t root;      // the last synthetic node before the first object; kNone for a leak
    uint32_t length;    // 0 for a root
    uint32_t head_end;  // the last node of those that are kept near the root
  };

  const StoredEdge& stored(uint32_t node) const { return edges_[place_[node]]; }
  void store(uint32_t leaf);
  StoredEdge extend(uint32_t node) const;
  void append_backwards(uint32_t node, uint32_t count, std::vector<Step>& steps) const;

  const Graph& graph_;
  const Classes& classes_;
  const ShortestPaths& paths_;
  const Sizes sizes_;
  std::vector<uint32_t> place_;  // in edges_, for each node; kNone until it is stored
  std::vector<StoredEdge> edges_;
};

// A node's class, or the name of a synthetic one.
std::string_view display_name(const Graph& graph, const Classes& classes, uint32_t node);

}  // namespace gyre::heap
