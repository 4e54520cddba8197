#pragma once

#include "profiler/formats/gecko/tables.h"

namespace gyre::gecko {

// The index of each thread of a process, by its tid.
using ThreadsByTid = absl::flat_hash_map<double, uint32_t>;

// Fills the markers, their fields and the allocations of `thread`, which will have the index `own_index` and
// whose samples must be in place. A span that lacks an end gets an infinite time there.
void read_markers(const RawThread& raw, const ThreadTables& indexed, model::TableBuilder& tables,
                  const RawMarkerSchemas& schemas, const ThreadsByTid& threads, uint32_t own_index,
                  model::Thread& thread);

}  // namespace gyre::gecko
