#pragma once

#include <sys/types.h>

#include "profiler/heap/native/block_record.h"

// How a process's recorded blocks get from its collector into a heap snapshot. The request "blocks PID" is
// made while the process is paused, and its reply has a file of ListedBlock. "block stacks" comes afterwards,
// since names take long to find, and its file has a count, that many ListedNode, and their names.
namespace gyre::control {

struct ListedBlock {
  uint64_t address;
  uint64_t size;
  int64_t time;
  uint64_t stack;
};

// A node of the tree of stacks: its caller, and the offset of its names in the text that follows the nodes.
struct ListedNode {
  uint32_t caller;
  uint32_t first_call;  // this node, or the one above it if this is in operator new
  // Innermost first, with a line feed between them and a null after. Tabs may add a file and a line to each.
  uint64_t names;
};

// Null if the process's allocations are not being recorded.
heap::RecordSource recorded_blocks_of(pid_t pid);

}  // namespace gyre::control
