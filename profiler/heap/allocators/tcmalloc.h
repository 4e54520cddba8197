#pragma once

#include <optional>

#include "profiler/heap/memory/blocks.h"
#include "profiler/heap/memory/modules.h"

namespace gyre::heap::tcmalloc {

// The live blocks of gperftools' tcmalloc, each with the size of its class. Empty if the process has no such
// heap. Throws InconsistentHeap if a list of freed blocks does not match its count.
std::optional<Heap> walk_heap(const MemoryCopy& memory, const Modules& modules);

}  // namespace gyre::heap::tcmalloc
