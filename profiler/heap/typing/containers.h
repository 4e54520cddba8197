#pragma once

#include <absl/functional/function_ref.h>

#include "profiler/heap/memory/blocks.h"
#include "profiler/heap/types/type.h"

namespace gyre::heap {

// What one container holds.
struct Contents {
  // Entries in a row. The offsets of an entry's key and element are in the Container.
  struct Row {
    uint64_t address;
    uint64_t count;
  };

  std::vector<Block> storage;  // as it was asked of the allocator
  std::vector<Row> rows;
  uint64_t entries = 0;
  uint64_t unused = 0;  // bytes
};

// Whether a container may have this storage. A refusal ends the reading.
using StorageCheck = absl::FunctionRef<bool(const Block&)>;

// Reads the container at `address`, which may be anything. False if it contradicts itself, as one does that
// has not been constructed, or that a thread was changing.
bool read_container(const MemoryCopy& memory, const Container& layout, uint64_t address, StorageCheck accepts,
                    Contents& contents);

}  // namespace gyre::heap
