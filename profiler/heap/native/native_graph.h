#pragma once

#include "profiler/heap/native/block_record.h"
#include "profiler/heap/typing/typed_heap.h"

namespace gyre::heap {

// In a block without a type, every aligned word that points into another block is an edge. Such a block is
// named by its vtable, or else by its size and its nearest named holder. The graph has no byte of the heap,
// and no address.
Graph build_native_graph(const MemoryCopy& memory, const Heap& heap, const std::vector<Root>& roots,
                         ProgramTypes& types, const BlockRecord* record);

}  // namespace gyre::heap
