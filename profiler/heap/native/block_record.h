#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace gyre::heap {

// The live blocks that libgyre.so has recorded in a process.
struct BlockRecord {
  struct Call {
    std::string function;
    std::string file = {};
    uint32_t line = 0;  // 0 if it is not known
  };
  struct Entry {
    uint64_t address;
    uint64_t size;
    uint32_t stack;  // any number that `calls_of` knows
  };

  // Every block is there, as with GYRE_ALLOC=all, and not a sample. Such a record stands in for the walk
  // of glibc's heap under another allocator. Otherwise a record only gives blocks their stacks.
  bool complete = false;
  std::vector<Entry> blocks;  // in any order
  // A stack's calls, innermost first. Called once for each stack, after the process has resumed.
  std::function<std::vector<Call>(uint32_t stack)> calls_of;
};

// Called while the process is paused, and again for each retry. Throws an Error if the collector does not
// answer.
using RecordSource = std::function<BlockRecord()>;

}  // namespace gyre::heap
