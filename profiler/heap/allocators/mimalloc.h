#pragma once

#include <optional>

#include "profiler/heap/memory/blocks.h"

namespace gyre::heap::mimalloc {

// The live blocks of mimalloc 2.0 to 3.0, each with the size of its class. Empty if the process has no such
// heap. Throws InconsistentHeap if a page's lists of freed blocks do not match its counts.
std::optional<Heap> walk_heap(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings,
                              bool tries_version_3);

}  // namespace gyre::heap::mimalloc
