#pragma once

#include "json/object_writer.h"
#include "profiler/heap/chains.h"
#include "profiler/heap/views/snapshot.h"

namespace gyre::heap {

// The shortest chains from the roots to `objects`, merged by shape.
std::string paths_view(const Snapshot& snapshot, std::span<const uint32_t> objects, const ViewOptions& view);

// One chain, for this view and others. In text, a run of like steps takes one line.
std::string chain_text(const Snapshot& snapshot, const Chains& chains, const ChainGroup& group);
void add_chain(json::ObjectWriter& json, const Snapshot& snapshot, const Chains& chains,
               const ChainGroup& group);

// Where a node was allocated; nothing if that is not known.
std::string stack_text(const Graph& graph, uint32_t node);
void add_stack(json::ObjectWriter& json, const Graph& graph, uint32_t node);

}  // namespace gyre::heap
