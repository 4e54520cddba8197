#pragma once

#include <vector>

#include "profiler/heap/allocators/glibc_arena.h"
#include "profiler/heap/memory/blocks.h"
#include "profiler/heap/memory/thread_memory.h"

// The parts of the walk in glibc_heap.h. Each throws InconsistentHeap.
namespace gyre::heap::glibc {

// Chunks by what their headers say, for which those in a fast bin or a thread's cache are in use.
struct Chunks {
  std::vector<Block> used;
  std::vector<uint64_t> free;
  std::vector<AddressRange> segments;  // the runs of memory that they fill
};

// From the main arena's `malloc_par`.
struct Totals {
  uint64_t first_break = 0;  // where the main arena's memory begins
  uint64_t mmapped_blocks = 0;
  uint64_t mmapped_bytes = 0;
  bool bytes_drift = false;  // 2.43 counts a header too many at each mremap
};

Totals read_totals(const MemoryCopy& memory, const Allocator& allocator);

void walk_main_arena(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings, const Arena& arena,
                     const Totals& totals, Chunks& chunks);
void walk_other_arena(const MemoryCopy& memory, const Arena& arena, Chunks& chunks);

// Adds the blocks that have a mapping of their own, which are on no list. Call it after the arenas.
void find_mmapped_blocks(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings,
                         const Totals& totals, Chunks& chunks);

// Marks as `unused` the blocks in the threads' caches, and those that hold the caches themselves.
// Throws InconsistentHeap if a thread's cache is damaged.
void mark_cached_blocks(const MemoryCopy& memory, const Blocks& blocks,
                        const std::vector<ThreadMemory>& threads, const std::vector<AddressRange>& segments,
                        std::vector<bool>& unused);

}  // namespace gyre::heap::glibc
