#include "profiler/heap/memory/blocks.h"

#include <bit>

namespace gyre::heap {
namespace {

constexpr size_t kBlocksPerLandmark = 64;

// A block of no bytes is still held by a pointer to it.
uint64_t end_of(const Block& block) { return block.address + std::max<uint64_t>(block.size, 1); }

}  // namespace

Blocks::Blocks(std::vector<Block> blocks) : blocks_(std::move(blocks)) {
  if (blocks_.empty()) return;
  if (blocks_.size() >= Graph::kMaxCount) fail("the heap has more than {} blocks", Graph::kMaxCount);
  if (!std::ranges::is_sorted(blocks_, {}, &Block::address))
    std::ranges::stable_sort(blocks_, {}, &Block::address);
  for (size_t i = 0; i < blocks_.size(); ++i) {
    if (i > 0 && blocks_[i].address < end_of(blocks_[i - 1])) {
      throw InconsistentHeap("the blocks at {:#x} and {:#x} overlap", blocks_[i - 1].address,
                             blocks_[i].address);
    }
    if (i % kBlocksPerLandmark == 0) landmarks_.push_back(blocks_[i].address);
  }
  extent_ = {blocks_.front().address, end_of(blocks_.back())};
}

uint32_t Blocks::search(uint64_t value) const {
  const size_t first =
      (std::ranges::upper_bound(landmarks_, value) - landmarks_.begin() - 1) * kBlocksPerLandmark;
  const size_t last = std::min(first + kBlocksPerLandmark, blocks_.size());
  const Block* found =
      std::ranges::upper_bound(&blocks_[first], blocks_.data() + last, value, {}, &Block::address) - 1;
  return value < end_of(*found) ? found - blocks_.data() : kNone;
}

Blocks Blocks::without(const std::vector<bool>& marked) const {
  std::vector<Block> rest;
  rest.reserve(std::ranges::count(marked, false));
  for (const uint32_t index : Indices{0, size()}) {
    if (!marked[index]) rest.push_back(blocks_[index]);
  }
  return Blocks(std::move(rest));
}

std::vector<AddressRange> mappings_around(const Blocks& blocks, const std::vector<proc::Mapping>& mappings) {
  std::vector<AddressRange> around;
  for (const Block& block : blocks.all()) {
    if (!around.empty() && around.back().contains(block.address)) continue;
    if (const proc::Mapping* mapping = proc::find_mapping(mappings, block.address))
      around.push_back({mapping->start, mapping->end});
  }
  return around;
}

void Heap::merge(Heap other) {
  territory.insert(territory.end(), other.territory.begin(), other.territory.end());
  is_partial |= other.is_partial;
  if (blocks.size() == 0) {
    blocks = std::move(other.blocks);
    has_exact_sizes = other.has_exact_sizes;
    opaque.clear();
    return;
  }
  std::vector<Block> both(size_t{blocks.size()} + other.blocks.size());
  std::ranges::merge(blocks.all(), other.blocks.all(), both.begin(), {}, &Block::address, &Block::address);
  Blocks merged(std::move(both));
  std::vector<bool> now_opaque(merged.size());
  for (uint32_t index = 0; index < opaque.size(); ++index) {
    if (opaque[index]) now_opaque[merged.starting_at(blocks[index].address)] = true;
  }
  blocks = std::move(merged);
  opaque = std::move(now_opaque);
}

// glibc's chunks have 24 bytes, or 16 more each, and one is not split for the sake of its last 16. The other
// allocators have about four sizes from one power of two to the next, and give whole runs of pages above
// that.
bool request_fits(const Heap& heap, uint64_t request, const Block& block) {
  constexpr uint64_t kStep = 16;
  constexpr uint64_t kSmallestChunk = 24;
  constexpr uint64_t kLarge = 128 << 10;
  if (request > block.size) return false;
  const uint64_t slack = block.size - request;
  if (slack == 0 || heap.has_exact_sizes) return slack == 0;
  if (block.size % kStep == kWord && block.size < kLarge)
    return block.size < std::max(request, kSmallestChunk) + 2 * kStep;
  return slack < std::max(kStep, block.size / 4) || (block.size > kLarge && slack < kLarge / 2);
}

}  // namespace gyre::heap
