#include "profiler/heap/allocators/mimalloc.h"

#include <set>

// mimalloc divides its memory into pages, each a run of slices that is cut into blocks of one size. A page
// has three lists of freed blocks, of which that for other threads' frees still counts as used. In version 2
// the pages' descriptors are a table at the start of an aligned segment. In version 3 each page begins with
// its own. Both are found by their alignment and their shape, without symbols.
namespace gyre::heap::mimalloc {
namespace {

constexpr uint64_t kSlice = 64 << 10;
constexpr uint64_t kSegment = 32 << 20;
constexpr uint64_t kSlicesInSegment = kSegment / kSlice;
constexpr uint64_t kLongestSegmentHeader = 512;
constexpr uint64_t kListFlags = 3;

// A field of a page's descriptor.
struct Field {
  uint64_t offset;
  uint64_t size = kWord;
};

struct Layout {
  uint64_t size;   // of a descriptor
  Field capacity;  // the blocks that have been cut so far
  Field reserved;  // the blocks that there is room for
  Field used;
  Field block_size;
  Field free;
  Field local_free;
  Field thread_free;
  Field heap;
  uint64_t delayed_free;  // in a heap: the list of what other threads have freed into full pages
  // Where the first block is: in a field, or else this far into the page.
  Field start;
  uint64_t (*start_offset)(uint64_t block_size);
};

constexpr Layout in_version_2_0(uint64_t (*start_offset)(uint64_t)) {
  return {80, {10, 2}, {12, 2}, {24, 4}, {28, 4}, {16}, {32}, {40}, {48}, 2840, {0, 0}, start_offset};
}
constexpr Layout kSegmentLayouts[] = {
    in_version_2_0([](uint64_t size) -> uint64_t { return size <= 1024 ? 384 : 0; }),
    in_version_2_0([](uint64_t size) -> uint64_t { return size <= 64    ? 3 * size
                                                          : size <= 512 ? size
                                                                        : 0; }),
    {96, {10, 2}, {12, 2}, {32, 2}, {40}, {16}, {24}, {56}, {64}, 8, {48}, nullptr},  // from 2.1.4 on
};
constexpr Layout kVersion3 = {0, {18, 2}, {20, 2}, {16, 2}, {40}, {8}, {24}, {32}, {0, 0}, 0, {48}, nullptr};

// Gathers the used blocks of pages that have one layout.
class Pages {
 public:
  Pages(const MemoryCopy& memory, const Layout& layout) : memory_(memory), layout_(layout) {}

  uint64_t read(uint64_t page, Field field) const { return memory_.number(page + field.offset, field.size); }

  // False if the page contradicts itself.
  bool add(uint64_t page, uint64_t start, uint64_t block_size) {
    const uint64_t capacity = read(page, layout_.capacity);
    const uint64_t used = read(page, layout_.used);
    std::vector<bool> is_free(capacity);
    uint64_t freed = 0;
    const auto mark = [&](uint64_t block) {
      for (; block != 0; block = memory_.word(block), ++freed) {
        const uint64_t index = (block - start) / block_size;
        if (index >= capacity || (block - start) % block_size != 0 || is_free[index]) return false;
        is_free[index] = true;
      }
      return true;
    };
    if (!mark(read(page, layout_.free)) || !mark(read(page, layout_.local_free))) return false;
    if (freed + used != capacity || !mark(read(page, layout_.thread_free) & ~kListFlags)) return false;
    for (uint64_t index = 0; index < capacity; ++index) {
      if (!is_free[index]) blocks_.push_back({start + index * block_size, block_size});
    }
    if (const uint64_t heap = read(page, layout_.heap); heap != 0) heaps_.insert(heap);
    return true;
  }

  // False unless a table of descriptors begins at `table`, and divides the segment into sound pages. Each
  // begins with its number of slices, and the table's own length is two words before it.
  bool add_segment(uint64_t segment, uint64_t table) {
    const uint64_t entries = memory_.word(table - 2 * kWord);
    for (uint64_t index = memory_.word(table), slices = 0; index < entries; index += slices) {
      const uint64_t page = table + index * layout_.size;
      slices = memory_.word(page);
      if (slices == 0 || slices > UINT32_MAX) return false;
      uint64_t block_size = read(page, layout_.block_size);
      if (block_size == 0) continue;
      const AddressRange room{segment + index * kSlice, segment + (index + slices) * kSlice};
      if (layout_.block_size.size < kWord && block_size > INT32_MAX) block_size = room.size();
      const uint64_t start =
          layout_.start.size != 0 ? read(page, layout_.start) : room.start + layout_.start_offset(block_size);
      if (!room.contains(start) || read(page, layout_.reserved) != (room.end - start) / block_size ||
          !add(page, start, block_size)) {
        return false;
      }
    }
    return true;
  }

  // Empty if a heap's list of delayed frees is not sound.
  std::optional<Blocks> finish() {
    const Blocks all(std::move(blocks_));
    std::vector<bool> unused(all.size());
    for (const uint64_t heap : heaps_) {
      for (uint64_t address = memory_.word(heap + layout_.delayed_free); address != 0;
           address = memory_.word(address)) {
        const uint32_t block = all.starting_at(address);
        if (block == kNone || unused[block]) return std::nullopt;
        unused[block] = true;
      }
    }
    return all.without(unused);
  }

 private:
  const MemoryCopy& memory_;
  const Layout& layout_;
  std::vector<Block> blocks_;
  std::set<uint64_t> heaps_;
};

// The table's first descriptor stands for the one slice that the table is in, and has a block size of 1 or of
// that slice.
std::optional<uint64_t> find_table(const MemoryCopy& memory, uint64_t segment, const Layout& layout) {
  for (uint64_t table = segment + 8 * kWord; table < segment + kLongestSegmentHeader; table += kWord) {
    const uint64_t block_size = memory.number(table + layout.block_size.offset, layout.block_size.size);
    if (memory.word(table) == 1 && memory.word(table - 2 * kWord) - 2 < kSlicesInSegment - 1 &&
        (block_size == 1 || block_size == kSlice) && memory.word(table + layout.size) - 1 < UINT32_MAX) {
      return table;
    }
  }
  return std::nullopt;
}

std::optional<Blocks> walk_segments(const MemoryCopy& memory) {
  bool has_found = false;
  for (const Layout& layout : kSegmentLayouts) {
    Pages pages(memory, layout);
    size_t segments = 0;
    bool is_sound = true;
    const auto try_segment = [&](uint64_t segment, uint64_t) {
      const auto table = is_sound ? find_table(memory, segment, layout) : std::nullopt;
      if (!table) return;
      ++segments;
      is_sound = pages.add_segment(segment, *table);
    };
    memory.for_each_word({0, UINT64_MAX}, try_segment, kSegment);
    has_found |= segments > 0;
    if (auto blocks = segments > 0 && is_sound ? pages.finish() : std::nullopt) return blocks;
  }
  if (has_found) throw InconsistentHeap("the pages of mimalloc's segments do not add up");
  return std::nullopt;
}

// A page that has been given back keeps its descriptor, with no block in use.
std::optional<Blocks> walk_lone_pages(const MemoryCopy& memory) {
  Pages pages(memory, kVersion3);
  uint64_t end = 0;
  uint64_t unsound_page = 0;
  const auto try_page = [&](uint64_t page, uint64_t) {
    const uint64_t start = pages.read(page, kVersion3.start);
    if (page < end || start - page - 1 >= kSlice) return;
    const uint64_t block_size = pages.read(page, kVersion3.block_size);
    const uint64_t capacity = pages.read(page, kVersion3.capacity);
    const uint64_t reserved = pages.read(page, kVersion3.reserved);
    if (block_size == 0 || block_size % kWord != 0 || block_size >> cpu::kAddressBits != 0 ||
        capacity > reserved || pages.read(page, kVersion3.used) - 1 >= capacity ||
        -(start + reserved * block_size) % kSlice >= block_size) {
      return;
    }
    if (pages.add(page, start, block_size)) {
      end = start + reserved * block_size;
    } else {
      unsound_page = page;
    }
  };
  memory.for_each_word({0, UINT64_MAX}, try_page, kSlice);
  // With no sound page beside it, that was only some other data which looked like one.
  if (end == 0) return std::nullopt;
  if (unsound_page != 0)
    throw InconsistentHeap("the counts of mimalloc's page at {:#x} do not add up", unsound_page);
  return pages.finish();
}

}  // namespace

std::optional<Heap> walk_heap(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings,
                              bool tries_version_3) {
  auto blocks = walk_segments(memory);
  if (!blocks && tries_version_3) blocks = walk_lone_pages(memory);
  if (!blocks) return std::nullopt;
  // Freed pages and segments are on no list that is read here, but lie in the same mappings.
  Heap heap{std::move(*blocks), {}, {}};
  heap.territory = mappings_around(heap.blocks, mappings);
  return heap;
}

}  // namespace gyre::heap::mimalloc
