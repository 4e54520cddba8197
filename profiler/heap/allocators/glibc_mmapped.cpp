#include <absl/container/flat_hash_map.h>

#include "profiler/heap/allocators/glibc_chunks.h"

// A block with a mapping of its own is known only by its header, at the start of a page. The kernel merges
// neighbouring mappings, so any page may be one. glibc's total says whether the right ones were found.
namespace gyre::heap::glibc {
namespace {

constexpr uint64_t kDefaultThreshold = 128 << 10;
constexpr uint64_t kLargestMovedAlignment = 16 << 20;

struct Mapped {
  AddressRange range;
  Block block;
  unsigned evidence = 0;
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
  if (size < kSmallestChunk || size >> cpu::kAddressBits != 0 ||
      (end != chunk + size && end != chunk + size + kHeader)) {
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

// The program's own data may look like a header, so each candidate comes with what else speaks for it.
enum Evidence : unsigned {
  kLarge = 1,      // as large as glibc maps by default
  kFlush = 2,      // it touches the edge of a mapping, or another candidate
  kPointedTo = 4,  // some word of the process is its address
};
constexpr unsigned kDemands[] = {0, kLarge, kFlush, kLarge | kFlush, kPointedTo, kPointedTo | kFlush};

std::vector<Mapped> find_candidates(const MemoryCopy& memory, const std::vector<AddressRange>& ground,
                                    uint64_t largest) {
  std::vector<Mapped> found;
  for (const AddressRange& stretch : ground) {
    const auto try_page = [&](uint64_t page, uint64_t) {
      const auto mapped = mapping_at(memory, page);
      if (mapped && mapped->range.end <= stretch.end && mapped->range.size() <= largest)
        found.push_back(*mapped);
    };
    memory.for_each_word(stretch, try_page, kPage);
  }
  return found;
}

void weigh(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings,
           std::vector<Mapped>& candidates) {
  absl::flat_hash_map<uint64_t, int> edges;
  absl::flat_hash_map<uint64_t, Mapped*> by_address;
  for (const proc::Mapping& mapping : mappings) edges[mapping.start] = edges[mapping.end] = 1;
  for (Mapped& each : candidates) {
    ++edges[each.range.start];
    ++edges[each.range.end];
    by_address[each.block.address] = &each;
  }
  for (Mapped& each : candidates) {
    if (each.range.size() >= kDefaultThreshold) each.evidence |= kLarge;
    if (edges[each.range.start] > 1 || edges[each.range.end] > 1) each.evidence |= kFlush;
  }
  memory.for_each_word({0, UINT64_MAX}, [&](uint64_t, uint64_t value) {
    if (const auto found = by_address.find(value); found != by_address.end())
      found->second->evidence |= kPointedTo;
  });
}

// The candidates that meet `demand` and lie inside no other, if they are what glibc has counted.
std::optional<std::vector<Mapped>> choose(const std::vector<Mapped>& candidates, unsigned demand,
                                          const Totals& totals) {
  std::vector<Mapped> chosen;
  uint64_t bytes = 0;
  for (const Mapped& each : candidates) {
    if ((each.evidence & demand) != demand) continue;
    if (!chosen.empty() && each.range.start < chosen.back().range.end) continue;
    chosen.push_back(each);
    bytes += each.range.size();
  }
  const bool bytes_match = totals.bytes_drift ? bytes <= totals.mmapped_bytes : bytes == totals.mmapped_bytes;
  if (!bytes_match || chosen.size() != totals.mmapped_blocks) return std::nullopt;
  return chosen;
}

}  // namespace

void find_mmapped_blocks(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings,
                         const Totals& totals, Chunks& chunks) {
  if (totals.mmapped_blocks == 0) return;
  auto candidates = find_candidates(memory, free_ground(mappings, chunks.segments), totals.mmapped_bytes);
  if (!choose(candidates, 0, totals)) weigh(memory, mappings, candidates);
  for (const unsigned demand : kDemands) {
    const auto chosen = choose(candidates, demand, totals);
    if (!chosen) continue;
    for (const Mapped& each : *chosen) {
      chunks.used.push_back(each.block);
      chunks.segments.push_back(each.range);
    }
    return;
  }
  throw InconsistentHeap(
      "malloc has mapped {} bytes for {} large blocks, which the {} headers found do not match",
      totals.mmapped_bytes, totals.mmapped_blocks, candidates.size());
}

}  // namespace gyre::heap::glibc
