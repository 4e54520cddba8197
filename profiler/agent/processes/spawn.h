#pragma once

#include <array>

#include "profiler/agent/linking/rebinding.h"

namespace gyre::agent {

// Where this library is ahead of libc: puts wrappers of pidfd_spawn and pidfd_spawnp in force, if glibc has
// them.
void wrap_pidfd_spawn();

// Where it is behind: the rebindings for those two, and for the old versions of posix_spawn and posix_spawnp.
std::array<Rebinding, 4> spawn_variant_rebindings();

}  // namespace gyre::agent
