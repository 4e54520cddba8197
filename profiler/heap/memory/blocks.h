#pragma once

#include <cstdint>
#include <vector>

#include "platform/error.h"
#include "profiler/heap/graph.h"
#include "profiler/heap/memory/memory_copy.h"

namespace gyre::heap {

struct Block {
  uint64_t address;
  uint64_t size;
};

// Blocks in order of address, which do not overlap.
class Blocks {
 public:
  Blocks() = default;
  explicit Blocks(std::vector<Block> blocks);

  uint32_t size() const { return blocks_.size(); }
  const Block& operator[](uint32_t index) const { return blocks_[index]; }
  const std::vector<Block>& all() const { return blocks_; }

  // Those that are not marked.
  Blocks without(const std::vector<bool>& marked) const;

  // The block that `value` points into, or kNone. Most words are not pointers, and are turned away here.
  uint32_t find(uint64_t value) const { return extent_.contains(value) ? search(value) : kNone; }
  // The block that begins at `address`, or kNone.
  uint32_t starting_at(uint64_t address) const {
    const uint32_t index = find(address);
    return index != kNone && blocks_[index].address == address ? index : kNone;
  }

 private:
  uint32_t search(uint64_t value) const;

  std::vector<Block> blocks_;
  std::vector<uint64_t> landmarks_;  // the addresses of some, which stay in the CPU's cache
  AddressRange extent_;
};

// The mappings that have one of the blocks.
std::vector<AddressRange> mappings_around(const Blocks& blocks, const std::vector<proc::Mapping>& mappings);

// The live blocks of a process.
struct Heap {
  Blocks blocks;
  // The allocator's own memory, where what lies outside the blocks is stale and no root.
  std::vector<AddressRange> territory;
  // Where glibc keeps its bins. Empty under another allocator.
  std::vector<AddressRange> arenas;
  // For each block, whether it is known to hold no references. May be empty.
  std::vector<bool> opaque = {};
  // The sizes are those that the program asked for, and not what the allocator has rounded them up to.
  bool has_exact_sizes = false;
  // Blocks are missing, so the memory around these is a mix of live and freed ones.
  bool is_partial = false;

  // Adds the blocks of another allocator.
  void merge(Heap other);
};

// Pointers in this much of an object are its fields, and named by their offsets. All others are numbered,
// so that chains through an array have one shape.
constexpr uint64_t kFieldBytes = 512;

// Whether a request can have led to a block. An allocator now and then hands out a block that fits loosely.
bool request_fits(const Heap& heap, uint64_t request, const Block& block);

// The allocator's records contradict each other: they are damaged, or were caught in the middle of a change.
class InconsistentHeap : public Error {
 public:
  template <class... Args>
  explicit InconsistentHeap(fmt::format_string<Args...> format, Args&&... args)
      : Error(fmt::format(format, std::forward<Args>(args)...)) {}
};

}  // namespace gyre::heap
