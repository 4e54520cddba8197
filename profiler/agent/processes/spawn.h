#pragma once

#include <array>

#include "profiler/agent/linking/rebinding.h"

namespace gyre::agent {

// The spawn functions that need a wrapper of their own. The old symbol versions of posix_spawn and
// posix_spawnp run a script that lacks "#!" with the shell, where the current ones fail.
enum SpawnVariant : uint8_t { kOldSpawn, kOldSpawnp, kPidfdSpawn, kPidfdSpawnp, kSpawnVariantCount };

// Installs the wrappers of pidfd_spawn and pidfd_spawnp, if glibc has those functions and this library
// precedes libc.
void wrap_pidfd_spawn();

// The rebindings for all the variants, for a library that was loaded after libc.
std::array<Rebinding, kSpawnVariantCount> spawn_variant_rebindings();

}  // namespace gyre::agent
