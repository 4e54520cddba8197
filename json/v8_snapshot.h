#pragma once

#include "json/v8_graph.h"
#include "platform/io/sink.h"

namespace gyre::json {

class JsonInput;

// Reads a .heapsnapshot of Node, Chrome, Julia or gyre. Memory grows with what the file holds, not with
// what it claims to. Throws an Error that names the file and the fault.
HeapGraph read_v8_snapshot(JsonInput& input);

// Writes a .heapsnapshot that Chrome DevTools opens. DevTools keeps ids in 32 bits, so a graph with
// larger ones, such as Julia's addresses, is numbered anew.
void write_v8_snapshot(const HeapGraph& graph, const Sink& sink);

}  // namespace gyre::json
