#pragma once

#include "profiler/report/tree/call_tree.h"

namespace gyre::report {

// A line of a printed tree, or a box of a flame graph. Each follows its parent.
struct OutlineRow {
  uint32_t depth;
  uint32_t function;
  uint32_t node;     // kNone in an inverted outline
  uint32_t repeats;  // more than 1 for a function that does nothing but call itself that many times
  double self;
  double total;
};

struct OutlineOptions {
  bool inverted = false;  // from the leaves to their callers
  bool fold_recursion = true;
  bool by_name = false;  // siblings in the order of their names, not the largest first
  double min_total = 0;  // smaller rows are left out
};

std::vector<OutlineRow> outline(const CallTree& tree, const Values& self, const OutlineOptions& options);

// The function's name, as in "recurse ×1000" if it repeats.
std::string label_of(const CallTree& tree, const OutlineRow& row);

}  // namespace gyre::report
