#pragma once

#include "profiler/heap/graph.h"

namespace gyre::heap {

class BinaryInput;

// Reads a heap dump of the Avian JVM: a depth-first walk, in tagged records.
Graph read_avian_dump(BinaryInput& input, uint64_t word_size);

}  // namespace gyre::heap
