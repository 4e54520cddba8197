#include "profiler/heap/native/blocks.h"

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

}  // namespace gyre::heap
