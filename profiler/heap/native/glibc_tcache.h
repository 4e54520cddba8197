#pragma once

#include <vector>

#include "profiler/heap/native/blocks.h"
#include "profiler/heap/native/thread_memory.h"

namespace gyre::heap::glibc {

// Marks as `unused` the blocks in the threads' caches, and those that hold the caches themselves.
// Throws InconsistentHeap if a thread's cache is damaged.
void mark_cached_blocks(const MemoryCopy& memory, const Blocks& blocks,
                        const std::vector<ThreadMemory>& threads, const std::vector<AddressRange>& segments,
                        std::vector<bool>& unused);

}  // namespace gyre::heap::glibc
