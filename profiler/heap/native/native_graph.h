#pragma once

#include "profiler/heap/native/block_record.h"
#include "profiler/heap/native/roots.h"
#include "profiler/heap/native/vtables.h"

namespace gyre::heap {

// Every aligned word that points into another block is an edge. A block is named by its vtable, or else by
// its size and its nearest named holder. The graph has no byte of the heap, and no address.
Graph build_native_graph(const MemoryCopy& memory, const Heap& heap, const std::vector<Root>& roots,
                         Vtables& vtables, const BlockRecord* record);

}  // namespace gyre::heap
