#pragma once

#include "platform/unique_fd.h"
#include "profiler/collector/history/allocations.h"

// The files that come with the replies to "blocks" and "block stacks": see control/block_list.h.
namespace gyre::collector {

UniqueFd write_blocks(const Allocations& listed);
UniqueFd write_block_stacks(const Allocations& listed);

}  // namespace gyre::collector
