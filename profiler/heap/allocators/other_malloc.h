#pragma once

#include "profiler/heap/allocators/glibc_arena.h"

namespace gyre::heap {

// An allocator other than glibc's, as far as symbols tell of it.
struct OtherMalloc {
  const Module* module = nullptr;  // null if there is none. It may pass the calls on to glibc.
  std::vector<AddressRange> code;  // where a thread is inside it; empty if that is not known
};

// The module whose malloc comes before glibc's, or that has one of the known allocators under
// another name.
OtherMalloc find_other_malloc(const Modules& modules, const std::optional<glibc::Allocator>& glibc);

}  // namespace gyre::heap
