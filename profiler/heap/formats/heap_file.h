#pragma once

#include <string>

#include "profiler/heap/graph.h"

namespace gyre::heap {

// Reads a V8 snapshot, an Avian dump or a Mono snapshot, plain or gzip, whatever the file is called.
// An Avian dump does not state its `word_size`, in bytes. Throws an Error that names the file and the fault.
Graph read_heap_file(const std::string& path, uint64_t word_size = 8);

// Writes a V8 snapshot.
void write_heap_file(const Graph& graph, const std::string& path);

}  // namespace gyre::heap
