#include "profiler/heap/allocators/glibc_chunks.h"

namespace gyre::heap::glibc {
namespace {

constexpr uint64_t kEndOfMemory = uint64_t{1} << cpu::kAddressBits;
constexpr uint64_t kNotContiguous = uint64_t{2} << 32;  // in the word of an arena's lock and flags
// A heap is aligned to its largest size: 64 MiB, or four huge pages.
constexpr uint64_t kHeapAlignments[] = {uint64_t{64} << 20, uint64_t{8} << 20, uint64_t{4} << 30};
constexpr uint32_t kDefaultMostMappings = 65536;
// Bytes that pass for this many chunks in a row are chunks.
constexpr size_t kNoCoincidence = 64;

bool is_contiguous(const MemoryCopy& memory, const Arena& arena) {
  return (memory.word(arena.address) & kNotContiguous) == 0;
}

// Follows the sizes of an arena's chunks through its segments.
class SegmentWalker {
 public:
  SegmentWalker(const MemoryCopy& memory, const Arena& arena, bool is_main, Chunks& chunks)
      : memory_(memory), top_(memory.word(arena.top)), is_main_(is_main), chunks_(chunks) {}

  uint64_t top() const { return top_; }
  bool has_seen_top() const { return has_seen_top_; }

  // Returns the segment's end.
  uint64_t walk(uint64_t start, uint64_t limit) {
    const auto end = follow(start, limit);
    if (!end) fail_here();
    return *end;
  }

  // As `walk`, where other bytes may lie. Empty if they do.
  std::optional<uint64_t> try_walk(uint64_t start) {
    if ((head_of(memory_, start) & (kAlignment - 1)) != kPreviousInUse) return std::nullopt;
    const size_t used = chunks_.used.size();
    const size_t free = chunks_.free.size();
    if (const auto end = follow(start, kEndOfMemory)) return end;
    if (chunks_.used.size() - used >= kNoCoincidence) fail_here();
    chunks_.used.resize(used);
    chunks_.free.resize(free);
    return std::nullopt;
  }

 private:
  [[noreturn]] void fail_here() const {
    throw InconsistentHeap("the header of the block at {:#x}, or of the next, is damaged", chunk_ + kHeader);
  }

  std::optional<uint64_t> follow(uint64_t start, uint64_t limit) {
    for (chunk_ = start;;) {
      const uint64_t head = head_of(memory_, chunk_);
      const uint64_t size = head & ~kFlags;
      if (size % kAlignment != 0 || size > limit - chunk_ || (head & kMmapped) != 0) return std::nullopt;
      if (const auto end = end_marked_here(size, limit)) return end;
      if (size < kSmallestChunk) return std::nullopt;
      if ((head_of(memory_, chunk_ + size) & kPreviousInUse) != 0) {
        if (((head & kNonMainArena) == 0) != is_main_) return std::nullopt;
        chunks_.used.push_back({chunk_ + kHeader, size - kWord});
      } else {
        if (memory_.word(chunk_ + size) != size || (head & kPreviousInUse) == 0) return std::nullopt;
        chunks_.free.push_back(chunk_);
      }
      chunk_ += size;
    }
  }

  // A segment ends with the top chunk, or with what the top chunk was turned into when it moved on: two or
  // three bare headers in the main arena, and elsewhere a stub and a header of size 0.
  std::optional<uint64_t> end_marked_here(uint64_t size, uint64_t limit) {
    if (chunk_ == top_) {
      has_seen_top_ = true;
      return chunk_ + size;
    }
    if (!is_main_) {
      const bool is_stub = chunk_ + size + kHeader == limit && size_of(memory_, limit - kHeader) == 0;
      return is_stub ? std::optional(limit) : std::nullopt;
    }
    if (size != kHeader || size_of(memory_, chunk_ + kHeader) != kHeader) return std::nullopt;
    const uint64_t end = chunk_ + 2 * kHeader;
    return end % kPage != 0 && size_of(memory_, end) == kHeader ? end + kHeader : end;
  }

  const MemoryCopy& memory_;
  uint64_t top_;
  bool is_main_;
  Chunks& chunks_;
  uint64_t chunk_ = 0;
  bool has_seen_top_ = false;
};

// Nothing says where the main arena goes on after someone else's sbrk, or after sbrk has failed. So try
// every place in `range` at which it might.
void search_segments(const MemoryCopy& memory, AddressRange range, uint64_t stride, SegmentWalker& walker,
                     std::vector<AddressRange>& segments) {
  const AddressRange first = segments.front();
  uint64_t resume = 0;
  memory.for_each_word(
      range,
      [&](uint64_t address, uint64_t) {
        if (address < resume || first.contains(address)) return;
        if (const auto end = walker.try_walk(address)) segments.push_back({address, resume = *end});
      },
      stride);
}

}  // namespace

// The fields, in order: four of 32 bits that begin with the number of mmapped blocks and its limit, then the
// mmapped bytes, their peak, the first break, and the number of a cache's bins. From 2.35 on another field of
// 32 bits comes before those four, and so they begin in the middle of an earlier word.
Totals read_totals(const MemoryCopy& memory, const Allocator& allocator) {
  const Arena& arena = allocator.main_arena;
  const uint64_t top = memory.word(arena.top);
  const uint64_t system_memory = memory.word(arena.system_memory());
  const auto is_first_break = [&](uint64_t value) {
    if (system_memory == 0) return value == 0;
    if (is_contiguous(memory, arena)) return value == top + size_of(memory, top) - system_memory;
    return (head_of(memory, align_up(value, kAlignment)) & kFlags) == kPreviousInUse;
  };
  std::optional<Totals> totals;
  memory.for_each_word(allocator.module, [&](uint64_t address, uint64_t value) {
    if (totals || !is_first_break(value)) return;
    const uint64_t mmapped = memory.word(address - 2 * kWord);
    const uint64_t peak = memory.word(address - kWord);
    const uint64_t cache_bins = memory.word(address + kWord);
    const uint64_t counts = memory.word(address - 4 * kWord);
    const uint64_t later_count = memory.word(address - 5 * kWord) >> 32;
    // Where the value itself says little, the default limit on mappings must be there too.
    const bool certain = (system_memory != 0 && is_contiguous(memory, arena)) ||
                         static_cast<uint32_t>(counts) == kDefaultMostMappings ||
                         counts >> 32 == kDefaultMostMappings;
    if (certain && (mmapped | peak) % kAlignment == 0 && peak < kEndOfMemory && cache_bins - 1 < 128) {
      const bool is_earlier_layout = later_count == 0 && mmapped != 0 && arena.fast_bins().size() != 0;
      totals = {value, is_earlier_layout ? static_cast<uint32_t>(counts) : later_count, mmapped,
                arena.fast_bins().size() == 0};
    }
  });
  if (!totals) throw InconsistentHeap("the main arena's size does not match where it begins and ends");
  return *totals;
}

void walk_main_arena(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings, const Arena& arena,
                     const Totals& totals, Chunks& chunks) {
  const uint64_t system_memory = memory.word(arena.system_memory());
  if (system_memory == 0) return;
  SegmentWalker walker(memory, arena, true, chunks);
  const uint64_t start = align_up(totals.first_break, kAlignment);
  std::vector<AddressRange> segments{{totals.first_break, walker.walk(start, kEndOfMemory)}};
  if (is_contiguous(memory, arena)) {
    search_segments(memory, {segments[0].end, walker.top() + kWord}, kAlignment, walker, segments);
  } else {
    uint64_t found = 0;
    uint64_t foreign = 0;  // counted as the arena's for as long as sbrk worked
    for (const proc::Mapping& mapping : mappings) {
      if (!is_anonymous(mapping)) continue;
      const AddressRange range{std::max(mapping.start, segments.size() > 1 ? segments.back().end : 0),
                               mapping.end};
      search_segments(memory, range, mapping.path == "[heap]" ? kAlignment : kPage, walker, segments);
      if (mapping.path == "[heap]") foreign += mapping.end - mapping.start;
    }
    for (const AddressRange& segment : segments) {
      const proc::Mapping* mapping = proc::find_mapping(mappings, segment.start);
      found += segment.size();
      if (mapping != nullptr && mapping->path == "[heap]") foreign -= std::min(foreign, segment.size());
    }
    if (found > system_memory || found + foreign < system_memory) {
      throw InconsistentHeap("the main arena has {} bytes, of which {} were found", system_memory, found);
    }
  }
  if (!walker.has_seen_top()) throw InconsistentHeap("the main arena's blocks do not lead to its top");
  chunks.segments.insert(chunks.segments.end(), segments.begin(), segments.end());
}

// A heap's header begins with its arena, the heap before, and its size.
void walk_other_arena(const MemoryCopy& memory, const Arena& arena, Chunks& chunks) {
  SegmentWalker walker(memory, arena, false, chunks);
  const uint64_t first_heap = arena.address / kPage * kPage;
  const uint64_t header_size = arena.address - first_heap;
  const auto* alignment = std::ranges::find_if(kHeapAlignments, [&](uint64_t each) {
    return memory.word(walker.top() / each * each) == arena.address;
  });
  if (alignment == std::end(kHeapAlignments))
    throw InconsistentHeap("an arena's top is in none of its heaps");

  uint64_t missing = memory.word(arena.system_memory());
  for (uint64_t heap = walker.top() / *alignment * *alignment; heap != 0; heap = memory.word(heap + kWord)) {
    const uint64_t size = memory.word(heap + 2 * kWord);
    const uint64_t start = align_up(heap == first_heap ? arena.end() : heap + header_size, kAlignment);
    if (memory.word(heap) != arena.address || size < kPage || size > std::min(missing, *alignment) ||
        walker.walk(start, heap + size) != heap + size) {
      throw InconsistentHeap("the header of the heap at {:#x} does not match its blocks", heap);
    }
    missing -= size;
    chunks.segments.push_back({heap, heap + *alignment});
  }
  if (missing != 0 || !walker.has_seen_top()) {
    throw InconsistentHeap("the heaps of the arena at {:#x} do not add up to its size", arena.address);
  }
}

}  // namespace gyre::heap::glibc
