#pragma once

#include <memory>

#include "platform/unique_fd.h"
#include "profiler/heap/native/block_record.h"

// How a process's recorded blocks get from its collector into a heap snapshot. The request "blocks PID" is
// made while the process is paused, and "block stacks" afterwards, since names take long to find.
namespace gyre::collector {

struct Allocations;

// The collector's side: the files that come with the two replies.
UniqueFd write_blocks(const Allocations& listed);
UniqueFd write_block_stacks(const Allocations& listed);

// The other side. Null if the process's allocations are not being recorded.
heap::RecordSource recorded_blocks_of(pid_t pid);

}  // namespace gyre::collector
