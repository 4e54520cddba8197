#pragma once

#include "profiler/collector/history/allocations.h"
#include "profiler/collector/streamer/thread_streamer.h"

namespace gyre::collector {

// How many lifetimes each process of a file may have. Firefox Profiler must hold it in one string.
size_t allocation_budget(const Snapshot& snapshot);

// Whether the process allocated anything itself.
bool has_allocations(const ProcessInfo& process);

// Writes the members of a main thread by which a reader knows whose blocks these are, in any file.
void write_allocation_owner(gecko::Writer& json, const ProcessInfo& process);

// Writes a process's `Native allocation` markers, as rows of its main thread's table.
void write_allocation_markers(gecko::Writer& json, const RowPlan& plan, const ProcessInfo& process,
                              size_t budget, ThreadTables& tables);

// The function that called the allocator. Only some allocators' operator new calls malloc, so it is left out.
uint32_t caller_of_allocator(const Segment& segment, uint32_t stack);

}  // namespace gyre::collector
