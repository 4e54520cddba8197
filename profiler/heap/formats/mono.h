#pragma once

#include "profiler/heap/graph.h"

namespace gyre::heap {

class BinaryInput;

// Reads a heap snapshot of Mono: chunks of records, in any order.
Graph read_mono_snapshot(BinaryInput& input);

}  // namespace gyre::heap
