#pragma once

#include <optional>
#include <vector>

#include "profiler/heap/allocators/other_malloc.h"
#include "profiler/heap/memory/thread_memory.h"
#include "profiler/heap/native/block_record.h"

namespace gyre::heap {

// All that a snapshot needs of a process, from one pause or from a core file.
struct ProcessImage {
  std::string name;  // for messages: "process 4711"
  std::vector<proc::Mapping> mappings;
  Modules modules;
  std::optional<glibc::Allocator> allocator;
  OtherMalloc other_malloc;

  MemoryCopy memory;
  std::vector<ThreadState> threads;
  std::optional<BlockRecord> record;
  std::vector<std::string> warnings;
};

}  // namespace gyre::heap
