#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace gyre::heap {

// The live blocks that libgyre.so has recorded in a process.
struct BlockRecord {
  struct Entry {
    uint64_t address;
    uint64_t size;
    uint32_t stack;  // any number that `functions_of` knows
  };

  // Every block is there, as with GYRE_ALLOC=all, and not a sample. Such a record stands in for the walk
  // of glibc's heap under another allocator. Otherwise a record only gives blocks their stacks.
  bool complete = false;
  std::vector<Entry> blocks;  // in any order
  // A stack's functions, innermost first. Called once for each stack, after the process has resumed.
  std::function<std::vector<std::string>(uint32_t stack)> functions_of;
};

// Called while the process is paused, and again for each retry. Empty if nothing is being recorded.
using RecordSource = std::function<std::optional<BlockRecord>()>;

}  // namespace gyre::heap
