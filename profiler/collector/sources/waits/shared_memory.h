#pragma once

#include <compare>

#include "profiler/collector/sources/live_process.h"

namespace gyre::collector {

// A place in shared memory, which each process may have at another address.
struct SharedAddress {
  auto operator<=>(const SharedAddress&) const = default;

  dev_t device;
  ino_t inode;
  uint64_t offset;
};

// Each is empty if the process has no such shared memory. They go by mappings that may be a second old.
std::optional<SharedAddress> shared_address_of(LiveProcess& process, uintptr_t address);
std::optional<uintptr_t> address_in(LiveProcess& process, const SharedAddress& shared);

std::optional<uintptr_t> address_in(const std::vector<proc::Mapping>& mappings, const SharedAddress& shared);

}  // namespace gyre::collector
