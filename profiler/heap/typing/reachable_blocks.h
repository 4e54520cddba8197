#pragma once

#include "profiler/heap/typing/roots.h"

namespace gyre::heap {

// Stands in for an allocator that cannot be read: takes for a block what a typed pointer or a container leads
// to, with the size of its type. Blocks that are leaked, or behind a void*, are missing. `known` is the heap
// of the allocators that could be read.
Heap find_blocks_by_types(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings,
                          const Modules& modules, const std::vector<ThreadMemory>& threads, const Heap& known,
                          ProgramTypes& types);

}  // namespace gyre::heap
