// The views turn a snapshot into what a `gyre heap` command prints, as text or as JSON.
#pragma once

#include "profiler/heap/views/selection.h"

namespace gyre::heap {

struct SummaryOptions {
  std::string sort = "retained";  // or "count", "shallow", "unused", "depth2", "reachable", "name"
  std::string filter;             // a part of the names of the classes to show
  uint64_t min_size = 0;          // retained
  bool leaked_only = false;
};

// The classes with their counts and sizes, what is leaked, and the biggest single retainers.
std::string summary_view(const Snapshot& snapshot, const SummaryOptions& summary, const ViewOptions& view);

// The instances of a class, those that retain most first.
std::string instances_view(const Snapshot& snapshot, const Selection& selection, const ViewOptions& view);

// One object: what it holds, what holds it, and where it was allocated.
std::string object_view(const Snapshot& snapshot, uint32_t node, const ViewOptions& view);

// The shortest chains from the roots to `objects`, merged by shape.
std::string paths_view(const Snapshot& snapshot, std::span<const uint32_t> objects, const ViewOptions& view);

// The classes that have more instances or more bytes in `after`, each with the chain that holds its growth.
std::string diff_view(const Snapshot& before, const Snapshot& after, const ViewOptions& view);

// For the views: columns of figures, aligned to the right, and a last one of names, which are made safe for a
// terminal. The first row has the headings.
using Table = std::vector<std::vector<std::string>>;
std::string text_of(const Table& table);

}  // namespace gyre::heap
