#include "profiler/heap/allocators/glibc_chunks.h"

// A cache is a block with a counter for each bin, and then the head of each bin's list.
namespace gyre::heap::glibc {
namespace {

struct Layout {
  uint64_t bins;
  uint64_t counter_bytes;
  bool counts_room;  // and not entries

  uint64_t heads_offset() const { return bins * counter_bytes; }
  // Entries have had a key for as long as the counters have had two bytes, and in some releases before.
  bool has_keys() const { return counter_bytes == 2; }
  uint64_t counter(const MemoryCopy& memory, uint64_t cache, uint64_t bin) const {
    const uint64_t offset = bin * counter_bytes;
    return memory.word(cache + offset / kWord * kWord) >> offset % kWord * 8 & ((1 << 8 * counter_bytes) - 1);
  }
  // A chunk is handed out whole if too little would be left of it.
  bool fits(const Block& block) const {
    const uint64_t size = align_up(heads_offset() + bins * kWord + kWord, kAlignment) - kWord;
    return block.size == size || block.size == size + kAlignment;
  }
};
// Up to 2.29, up to 2.41, and since.
constexpr Layout kLayouts[] = {{64, 1, false}, {64, 2, false}, {76, 2, true}};
constexpr uint64_t kExactBins = 64;  // each for chunks of one size

const Layout* layout_for(const Block& block) {
  const auto* layout = std::ranges::find_if(kLayouts, [&](const Layout& each) { return each.fits(block); });
  return layout == std::end(kLayouts) ? nullptr : layout;
}

// The blocks in a cache, or empty if `cache` is not a sound one. Any entry at all is proof: its size, its
// link, its key and its counter must all agree.
std::optional<std::vector<uint32_t>> entries_of(const MemoryCopy& memory, const Blocks& blocks,
                                                const Block& cache, Links links) {
  const Layout* layout = layout_for(cache);
  if (layout == nullptr) return std::nullopt;
  std::vector<uint32_t> entries;
  std::optional<uint64_t> capacity;
  for (uint64_t bin = 0; bin < layout->bins; ++bin) {
    uint64_t length = 0;
    for (uint64_t entry = memory.word(cache.address + layout->heads_offset() + bin * kWord); entry != 0;
         entry = link_at(memory, entry, links)) {
      const uint32_t index = blocks.starting_at(entry);
      if (index == kNone || ++length > UINT16_MAX) return std::nullopt;
      if (bin < kExactBins && blocks[index].size + kWord != kSmallestChunk + bin * kAlignment)
        return std::nullopt;
      entries.push_back(index);
      const uint64_t key = memory.word(entry + kWord);
      if (layout->has_keys() && (key == 0 || key != memory.word(blocks[entries[0]].address + kWord)))
        return std::nullopt;
    }
    const uint64_t counter = layout->counter(memory, cache.address, bin);
    if (!capacity) capacity = counter + length;
    if (layout->counts_room ? counter + length != *capacity : counter != length) return std::nullopt;
  }
  return entries;
}

std::optional<std::vector<uint32_t>> entries_of(const MemoryCopy& memory, const Blocks& blocks,
                                                const Block& cache) {
  for (const Links links : kKindsOfLinks) {
    if (auto entries = entries_of(memory, blocks, cache, links)) return entries;
  }
  return std::nullopt;
}

// Whether a block that a thread-local variable points to is a cache, though it may be empty or damaged. Up to
// 2.41 the first block of all is one. Since then its counters begin alike, and most are never changed.
bool seems_a_cache(const MemoryCopy& memory, const Block& block, uint64_t first_block) {
  const Layout& layout = *layout_for(block);
  if (!layout.counts_room) return block.address == first_block;
  const uint64_t last_counters = memory.word(block.address + layout.heads_offset() - kWord);
  return last_counters != 0 && last_counters == (last_counters & 0xffff) * 0x0001'0001'0001'0001;
}

// Where a thread keeps the pointer to its cache, from its control block. The distance may wrap around.
std::optional<uint64_t> find_cache_variable(const MemoryCopy& memory, const Blocks& blocks,
                                            const std::vector<ThreadMemory>& threads,
                                            const std::function<bool(uint32_t)>& is_cache) {
  std::optional<uint64_t> distance;
  for (const ThreadMemory& thread : threads) {
    memory.for_each_word(thread.variables(), [&](uint64_t address, uint64_t value) {
      const uint32_t index = blocks.starting_at(value);
      if (index != kNone && layout_for(blocks[index]) != nullptr && is_cache(index)) {
        distance = address - thread.control_block;
      }
    });
    if (distance) break;
  }
  return distance;
}

}  // namespace

void mark_cached_blocks(const MemoryCopy& memory, const Blocks& blocks,
                        const std::vector<ThreadMemory>& threads, const std::vector<AddressRange>& segments,
                        std::vector<bool>& unused) {
  // Looking at every block also finds the caches of the threads that a fork has left behind.
  std::vector<bool> is_cache(blocks.size());
  for (const uint32_t index : Indices{0, blocks.size()}) {
    if (unused[index]) continue;
    const auto entries = entries_of(memory, blocks, blocks[index]);
    if (!entries || entries->empty()) continue;
    is_cache[index] = unused[index] = true;
    for (const uint32_t entry : *entries) unused[entry] = true;
  }

  // An empty or a damaged cache is known by the variable that points to it.
  const uint64_t first_block = segments.empty() ? 0 : align_up(segments[0].start, kAlignment) + kHeader;
  auto distance =
      find_cache_variable(memory, blocks, threads, [&](uint32_t index) { return is_cache[index]; });
  if (!distance) {
    distance = find_cache_variable(memory, blocks, threads, [&](uint32_t index) {
      return seems_a_cache(memory, blocks[index], first_block);
    });
  }
  if (!distance) return;
  for (const ThreadMemory& thread : threads) {
    if (thread.control_block == 0) continue;
    const uint32_t index = blocks.starting_at(memory.word(thread.control_block + *distance));
    if (index == kNone) continue;
    if (!entries_of(memory, blocks, blocks[index])) {
      throw InconsistentHeap("a thread's cache of freed blocks, at {:#x}, is damaged", blocks[index].address);
    }
    unused[index] = true;
  }
}

}  // namespace gyre::heap::glibc
