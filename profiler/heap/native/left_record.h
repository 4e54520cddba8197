#pragma once

#include "profiler/heap/memory/modules.h"
#include "profiler/heap/native/block_record.h"

namespace gyre::heap {

// Reads the record of allocations that an attach has left in a paused process, whose collector has gone.
// Empty if there is none. Its stacks have native frames only, and are named through `modules`, which must
// outlast it.
std::optional<BlockRecord> read_left_record(pid_t tid, const std::vector<proc::Mapping>& mappings,
                                            const Modules& modules);

}  // namespace gyre::heap
