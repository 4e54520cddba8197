#pragma once

#include <optional>

#include "profiler/heap/memory/blocks.h"
#include "profiler/heap/memory/thread_memory.h"

namespace gyre::heap::jemalloc {

// The live blocks of jemalloc 5.2 and 5.3, each with the size of its class. Empty if the process has no such
// heap. Throws InconsistentHeap if an extent's counts do not match its bitmap.
std::optional<Heap> walk_heap(const MemoryCopy& memory, const Modules& modules,
                              const std::vector<ThreadMemory>& threads);

}  // namespace gyre::heap::jemalloc
