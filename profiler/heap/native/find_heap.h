#pragma once

#include "profiler/heap/native/process_image.h"
#include "profiler/heap/typing/program_types.h"

namespace gyre::heap {

// The blocks of all the process's allocators. One that cannot be read throws InconsistentHeap. With
// `settles`, unless that is glibc's, its blocks are found by their types instead, and `warnings` says what is
// missing.
Heap find_heap(const ProcessImage& image, const std::vector<ThreadMemory>& threads, ProgramTypes& types,
               bool settles, std::vector<std::string>& warnings);

}  // namespace gyre::heap
