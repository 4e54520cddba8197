#pragma once

#include <vector>

#include "profiler/heap/allocators/glibc_arena.h"
#include "profiler/heap/memory/blocks.h"
#include "profiler/heap/memory/thread_memory.h"

namespace gyre::heap::glibc {

// The live blocks of all arenas and those with a mapping of their own, each with its usable size.
//
// The walk checks itself. The chunks must fill each arena exactly, the free ones must be those in its bins,
// and the totals must be glibc's own. Otherwise it throws InconsistentHeap.
Heap walk_heap(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings,
               const Allocator& allocator, const std::vector<ThreadMemory>& threads);

}  // namespace gyre::heap::glibc
