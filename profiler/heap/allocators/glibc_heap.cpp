#include "profiler/heap/allocators/glibc_heap.h"

#include "profiler/heap/allocators/glibc_chunks.h"
#include "profiler/heap/allocators/glibc_leftovers.h"

namespace gyre::heap::glibc {
namespace {

void check_bins(const MemoryCopy& memory, const std::vector<Arena>& arenas, std::vector<uint64_t> free) {
  std::ranges::sort(free);
  size_t binned = 0;
  for (const Arena& arena : arenas) {
    for (int index = 0; index < Arena::kBins; ++index) {
      const uint64_t bin = arena.bin(index);
      for (uint64_t chunk = bin;;) {
        const uint64_t next = memory.word(chunk + kHeader);
        const bool linked_back = memory.word(next + kHeader + kWord) == chunk;
        if (linked_back && next == bin) break;
        if (!linked_back || !std::ranges::binary_search(free, next) || ++binned > free.size()) {
          throw InconsistentHeap("the list of freed blocks is damaged at {:#x}", chunk + kHeader);
        }
        chunk = next;
      }
    }
  }
  if (binned != free.size()) {
    throw InconsistentHeap("{} blocks are marked as free, but {} are in the bins", free.size(), binned);
  }
}

// The blocks on the list that begins with `chunk`, or empty if it is not sound. `size` is that of their
// chunks.
std::optional<std::vector<uint32_t>> follow_fast_bin(const MemoryCopy& memory, const Blocks& blocks,
                                                     uint64_t chunk, uint64_t size, Links links) {
  std::vector<uint32_t> entries;
  for (; chunk != 0; chunk = link_at(memory, chunk + kHeader, links)) {
    const uint32_t index = blocks.starting_at(chunk + kHeader);
    if (index == kNone || blocks[index].size + kWord != size || entries.size() == blocks.size())
      return std::nullopt;
    entries.push_back(index);
  }
  return entries;
}

void mark_fast_bins(const MemoryCopy& memory, const Arena& arena, const Blocks& blocks,
                    std::vector<bool>& unused) {
  uint64_t size = kSmallestChunk;
  for (uint64_t bin = arena.fast_bins().start; bin < arena.fast_bins().end;
       bin += kWord, size += kAlignment) {
    std::optional<std::vector<uint32_t>> entries;
    for (const Links links : kKindsOfLinks) {
      if (!entries) entries = follow_fast_bin(memory, blocks, memory.word(bin), size, links);
    }
    if (!entries) throw InconsistentHeap("the list of freed blocks of {} bytes is damaged", size - kWord);
    for (const uint32_t index : *entries) unused[index] = true;
  }
}

}  // namespace

Heap walk_heap(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings,
               const Allocator& allocator, const std::vector<ThreadMemory>& threads) {
  const Arena& main = allocator.main_arena;
  if (memory.word(main.top) == 0) return {};  // malloc has never been called
  const auto arenas = all_arenas(main, [&](uint64_t address) { return memory.word(address); });
  const Totals totals = read_totals(memory, allocator);

  Chunks chunks;
  walk_main_arena(memory, mappings, main, totals, chunks);
  for (size_t i = 1; i < arenas.size(); ++i) walk_other_arena(memory, arenas[i], chunks);
  check_bins(memory, arenas, std::move(chunks.free));
  find_mmapped_blocks(memory, mappings, totals, chunks);

  const Blocks blocks(std::move(chunks.used));
  std::vector<bool> unused(blocks.size());
  for (const Arena& arena : arenas) mark_fast_bins(memory, arena, blocks, unused);
  mark_cached_blocks(memory, blocks, threads, chunks.segments, unused);

  Heap heap{blocks.without(unused), std::move(chunks.segments), {}};
  for (const Arena& arena : arenas) heap.arenas.push_back({arena.address, arena.end()});
  heap.territory.push_back(heap.arenas.front());  // the others lie in their heaps
  heap.opaque = find_stdio_buffers(memory, heap, allocator.module);
  return heap;
}

}  // namespace gyre::heap::glibc
