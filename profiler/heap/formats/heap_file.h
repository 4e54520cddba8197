#pragma once

#include <string>

#include "profiler/heap/graph.h"

namespace gyre::heap {

struct ReadOptions {
  uint64_t word_size = 8;  // in bytes, of an Avian dump, which does not state it
};

// Reads a V8 snapshot, an Avian dump or a Mono snapshot, plain or gzip, whatever the file is called.
// Throws an Error that names the file and the fault.
Graph read_heap_file(const std::string& path, const ReadOptions& options = {});

// Writes a V8 snapshot.
void write_heap_file(const Graph& graph, const std::string& path);

}  // namespace gyre::heap
