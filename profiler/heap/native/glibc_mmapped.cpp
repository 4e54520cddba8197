#include "profiler/heap/native/glibc_chunks.h"

// A block with a mapping of its own is known only by its header, at the start of a page. The kernel merges
// neighbouring mappings, so any page may be one. glibc's total says whether the right ones were found.
namespace gyre::heap::glibc {
namespace {

constexpr uint64_t kDefaultThreshold = 128 << 10;
constexpr uint64_t kLargestMovedAlignment = 16 << 20;

struct Mapped {
  AddressRange range;
  Block block;
};

// The chunk `offset` bytes into a mapping at `base`, if there is one. Its first word holds that offset, and
// from 2.43 on also a flag for huge pages, while its size leaves out a header's worth.
std::optional<Mapped> chunk_at(const MemoryCopy& memory, uint64_t base, uint64_t offset) {
  const uint64_t chunk = base + offset;
  const uint64_t size = size_of(memory, chunk);
  if ((memory.word(chunk) & ~uint64_t{1}) != offset || (head_of(memory, chunk) & kFlags) != kMmapped) {
    return std::nullopt;
  }
  const uint64_t end = align_up(chunk + size, kPage);
  if (size < kSmallestChunk || size >> 47 != 0 || (end != chunk + size && end != chunk + size + kHeader)) {
    return std::nullopt;
  }
  return Mapped{{base, end}, {chunk + kHeader, end == chunk + size ? size - kHeader : size - kWord}};
}

// An aligned block has a second header further in, with only zeros before it. The first is then stale.
std::optional<Mapped> mapping_at(const MemoryCopy& memory, uint64_t base) {
  const auto outer = chunk_at(memory, base, 0);
  if (!outer) return std::nullopt;
  for (uint64_t alignment = 2 * kAlignment; alignment < outer->range.size(); alignment *= 2) {
    const uint64_t nearest = align_up(base + kHeader, alignment) - kHeader - base;
    if (auto inner = chunk_at(memory, base, nearest)) return inner;
    // Up to 2.42 it leaves room for a whole chunk.
    if (nearest >= kSmallestChunk) continue;
    if (auto inner = chunk_at(memory, base, nearest + alignment)) return inner;
  }
  // mremap keeps the offset, but not an alignment above a page.
  for (uint64_t offset = kPage - kHeader; offset < std::min(outer->range.size(), kLargestMovedAlignment);
       offset += kPage) {
    if (auto inner = chunk_at(memory, base, offset)) return inner;
  }
  return outer;
}

// The stretches of anonymous memory that belong to no arena.
std::vector<AddressRange> free_ground(const std::vector<proc::Mapping>& mappings,
                                      std::vector<AddressRange> taken) {
  std::ranges::sort(taken, {}, &AddressRange::start);
  std::vector<AddressRange> ground;
  const auto add = [&](uint64_t start, uint64_t end) {
    if (start >= end) return;
    if (ground.empty() || ground.back().end != start) ground.push_back({start, start});
    ground.back().end = end;
  };
  for (const proc::Mapping& mapping : mappings) {
    if (!is_anonymous(mapping) && !mapping.path.starts_with("/anon_hugepage")) continue;
    uint64_t start = mapping.start;
    for (auto next = std::ranges::upper_bound(taken, start, {}, &AddressRange::end);
         next != taken.end() && next->start < mapping.end; ++next) {
      add(start, next->start);
      start = next->end;
    }
    add(start, mapping.end);
  }
  return ground;
}

template <class Filter>
std::vector<Mapped> scan(const MemoryCopy& memory, const std::vector<AddressRange>& ground, Filter accept) {
  std::vector<Mapped> found;
  for (const AddressRange& stretch : ground) {
    const auto try_page = [&](uint64_t page, uint64_t) {
      if (!found.empty() && page < found.back().range.end) return;
      const auto mapped = mapping_at(memory, page);
      const uint64_t last_end = found.empty() ? 0 : found.back().range.end;
      if (mapped && mapped->range.end <= stretch.end && accept(*mapped, last_end)) found.push_back(*mapped);
    };
    memory.for_each_word(stretch, try_page, kPage);
  }
  return found;
}

uint64_t total_of(const std::vector<Mapped>& found) {
  uint64_t total = 0;
  for (const Mapped& each : found) total += each.range.size();
  return total;
}

bool add_up(const std::vector<Mapped>& found, const Totals& totals) {
  if (!totals.bytes_drift) return total_of(found) == totals.mmapped_bytes;
  return found.size() == totals.mmapped_blocks && total_of(found) <= totals.mmapped_bytes;
}

}  // namespace

void find_mmapped_blocks(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings,
                         const Totals& totals, Chunks& chunks) {
  if (totals.mmapped_bytes == 0 || (totals.bytes_drift && totals.mmapped_blocks == 0)) return;
  const std::vector<AddressRange> ground = free_ground(mappings, chunks.segments);
  const auto is_edge = [&](uint64_t address) {
    const proc::Mapping* mapping = proc::find_mapping(mappings, address);
    return mapping == nullptr || mapping->start == address;
  };
  // The program's own data may look like a header. If so, ask for more evidence.
  const auto any = [](const Mapped&, uint64_t) { return true; };
  const auto large = [](const Mapped& mapped, uint64_t) { return mapped.range.size() >= kDefaultThreshold; };
  const auto flush = [&](const Mapped& mapped, uint64_t last_end) {
    const auto [start, end] = mapped.range;
    return start == last_end || is_edge(start) || is_edge(end) || mapping_at(memory, end);
  };
  std::vector<Mapped> found = scan(memory, ground, any);
  const uint64_t first_total = total_of(found);
  if (!add_up(found, totals)) found = scan(memory, ground, large);
  if (!add_up(found, totals)) found = scan(memory, ground, flush);
  if (!add_up(found, totals)) {
    throw InconsistentHeap("malloc has mapped {} bytes for large blocks, but {} were found",
                           totals.mmapped_bytes, first_total);
  }
  for (const Mapped& each : found) {
    chunks.used.push_back(each.block);
    chunks.segments.push_back(each.range);
  }
}

}  // namespace gyre::heap::glibc
