#pragma once

#include <array>

#include "profiler/agent/linking/rebinding.h"

namespace gyre::agent {

// The old versions run a script that lacks "#!" with the shell, where the present ones fail.
enum SpawnVariant : uint8_t { kOldSpawn, kOldSpawnp, kPidfdSpawn, kPidfdSpawnp, kSpawnVariantCount };

// Where this library is ahead of libc: puts wrappers of pidfd_spawn and pidfd_spawnp in force, if glibc has
// them.
void wrap_pidfd_spawn();

// Where it is behind: the rebindings for those two, and for the old versions of posix_spawn and posix_spawnp.
std::array<Rebinding, kSpawnVariantCount> spawn_variant_rebindings();

}  // namespace gyre::agent
