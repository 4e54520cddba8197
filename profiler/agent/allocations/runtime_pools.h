#pragma once

#include "profiler/buffer/allocation_record.h"

// A language's runtime may keep its small objects in pools that it maps by itself, as CPython does in its
// arenas. malloc never sees those, so the runtime's own calls of mmap and munmap are wrapped, and each pool
// counts as one block. Other modules' calls are left alone.
namespace gyre::agent::allocations {

// Wraps the calls of each runtime that is loaded, and says in `header` what it has found. It takes the
// loader's lock.
void follow_runtime_pools(buffer::AllocationHeader& header);
// The same for the one library that has this address.
void follow_runtime_pools_at(uintptr_t address, buffer::AllocationHeader& header);

}  // namespace gyre::agent::allocations
