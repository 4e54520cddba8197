#pragma once

#include "json/v8_graph.h"

namespace gyre::json {

class JsonInput;

// Reads a .heapsnapshot of Node, Chrome, Julia or gyre. Memory grows with what the file holds, not with
// what it claims to. Throws an Error that names the file and the fault.
HeapGraph read_v8_snapshot(JsonInput& input);

}  // namespace gyre::json
