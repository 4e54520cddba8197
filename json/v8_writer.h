#pragma once

#include "json/v8_graph.h"
#include "platform/io/output_file.h"

namespace gyre::json {

// Writes a .heapsnapshot that Chrome DevTools opens. DevTools keeps ids in 32 bits, so a graph with
// larger ones, such as Julia's addresses, is numbered anew.
void write_v8_snapshot(const HeapGraph& graph, OutputFile& file);

}  // namespace gyre::json
