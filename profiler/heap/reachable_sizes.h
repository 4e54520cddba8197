#pragma once

#include <span>
#include <vector>

#include "profiler/heap/classes.h"

namespace gyre::heap {

// One pass over the graph serves this many classes.
inline constexpr size_t kClassesPerPass = 64;

// For each of the `wanted` classes, the exact size of all that its instances reach, themselves included.
std::vector<uint64_t> reachable_sizes(const Graph& graph, const Classes& classes,
                                      std::span<const uint32_t> wanted);

}  // namespace gyre::heap
