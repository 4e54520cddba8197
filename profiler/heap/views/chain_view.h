#pragma once

#include "json/object_writer.h"
#include "profiler/heap/chains.h"
#include "profiler/heap/views/views.h"

namespace gyre::heap {

// One chain, for this view and others. In text, a run of like steps takes one line.
std::string chain_text(const Snapshot& snapshot, const Chains& chains, const ChainGroup& group);
void add_chain(json::ObjectWriter& json, const Snapshot& snapshot, const Chains& chains,
               const ChainGroup& group);

// Where a node was allocated; nothing if that is not known.
std::string stack_text(const Graph& graph, uint32_t node);
void add_stack(json::ObjectWriter& json, const Graph& graph, uint32_t node);

}  // namespace gyre::heap
