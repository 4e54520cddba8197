#pragma once

#include "profiler/heap/typing/program_types.h"

namespace gyre::heap {

// One way to read a block: as objects of one type, which begin at an offset.
struct Reading {
  Type* type = nullptr;  // null if there is no way
  uint64_t offset = 0;
  uint64_t count = 1;
  bool is_array = false;
};

// Says what a block can be, by its size and the type of a pointer into it.
class BlockFit {
 public:
  BlockFit(const MemoryCopy& memory, const Heap& heap, ProgramTypes& types)
      : memory_(memory), heap_(heap), types_(types) {}

  // Whether the block ends with a `type` that is at `offset`.
  bool fits(const Block& block, const Type& type, uint64_t offset = 0) const;

  // For a pointer to a `target` that does not fit. `pointer` is its own address, or 0 if it is in a register.
  Reading guess(const Block& block, Type& target, uint64_t offset, uint64_t pointer, bool is_known_as_array);

 private:
  bool repeats(const Block& block, Type& element) const;
  uint64_t count_near(uint64_t pointer, const Block& block, const Type& element, uint64_t least) const;

  const MemoryCopy& memory_;
  const Heap& heap_;
  ProgramTypes& types_;
};

}  // namespace gyre::heap
