#pragma once

#include "profiler/heap/graph.h"

// Which edges count, by the rules of Chrome DevTools. In a graph from elsewhere, that is all strong edges.
namespace gyre::heap {

// Whether V8 itself wrote the graph, or it was converted from one that V8 wrote.
bool is_from_v8(const Graph& graph);

// The edges that keep an object alive. A WeakMap's value hangs on its key, not on the map.
EdgeSet holding_edges(const Graph& graph);

// Of the holding edges, those that decide who dominates: no shortcuts except the root's, and no edges from
// the runtime's or a debugger's objects to the page's own.
EdgeSet dominating_edges(const Graph& graph);

}  // namespace gyre::heap
