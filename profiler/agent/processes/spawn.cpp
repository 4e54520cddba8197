// The wrappers of posix_spawn, posix_spawnp, pidfd_spawn and pidfd_spawnp.
#include "profiler/agent/processes/spawn.h"

#include "platform/cpu/symbol_versions.h"
#include "profiler/agent/linking/module_walk.h"
#include "profiler/agent/linking/next.h"
#include "profiler/agent/processes/new_program.h"

using namespace gyre::agent;

namespace {

// The signature of them all. The first argument receives the child's pid, or its pidfd.
using Spawn = int(int*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*, Strings,
                  Strings);

constexpr const char* kNames[kSpawnVariantCount] = {"posix_spawn", "posix_spawnp", "pidfd_spawn",
                                                    "pidfd_spawnp"};
std::atomic<void*> originals[kSpawnVariantCount];

void* find_old_version(const char* name) {
  const uintptr_t libc = libc_module().start;
  return libc == 0 ? nullptr : gyre::LoadedImage(libc).find(name, gyre::LoadedImage::Version::kOld);
}

void* original_of(SpawnVariant variant) {
  if (originals[variant] == nullptr)
    originals[variant] = (variant <= kOldSpawnp ? find_old_version : find_definition)(kNames[variant]);
  return originals[variant];
}

// glibc's pidfd_getpid, which came in the same release as pidfd_spawn.
std::atomic<pid_t (*)(int)> pid_of_pidfd;

// The pid behind `pidfd`, or -1. pidfd_getpid reads /proc, with system calls that a seccomp filter may
// forbid.
pid_t pid_of(int pidfd) {
  if (pid_of_pidfd == nullptr || gyre::sandbox::active) return -1;
  const int saved_errno = errno;
  const pid_t pid = pid_of_pidfd.load()(pidfd);
  errno = saved_errno;
  return pid;
}

int spawn_by(Spawn* original, bool gives_pidfd, int* child, const char* path,
             const posix_spawn_file_actions_t* actions, const posix_spawnattr_t* attributes,
             Strings arguments, Strings environment) {
  int unwanted_pid = 0;
  if (child == nullptr && !gives_pidfd) child = &unwanted_pid;
  const int64_t since = gyre::clock::now();
  const int error = run_program(environment, [&](Strings inherited) {
    return original(child, path, actions, attributes, arguments, inherited);
  });
  if (error != 0 || child == nullptr) return error;
  if (const pid_t pid = gives_pidfd ? pid_of(*child) : *child; pid > 0) {
    announce_program(pid, since);
    state_next_arguments(pid, since, arguments);
  }
  return 0;
}

template <SpawnVariant Which, class... Arguments>
int spawn_as(Arguments... arguments) {
  return spawn_by(reinterpret_cast<Spawn*>(original_of(Which)), Which >= kPidfdSpawn, arguments...);
}

template <SpawnVariant Which>
Rebinding rebinding_of() {
  if (Which == kPidfdSpawn && original_of(Which) != nullptr)
    pid_of_pidfd = reinterpret_cast<pid_t (*)(int)>(find_definition("pidfd_getpid"));
  Spawn* wrapper = spawn_as<Which>;
  return {kNames[Which], original_of(Which), reinterpret_cast<void*>(wrapper)};
}

}  // namespace

namespace gyre::agent {

// pidfd_spawn is not exported, since a program that probes for it must not find it where glibc lacks it.
void wrap_pidfd_spawn() {
  if (is_behind_libc()) return;
  const Rebinding newer[] = {rebinding_of<kPidfdSpawn>(), rebinding_of<kPidfdSpawnp>()};
  if (newer[0].original != nullptr || newer[1].original != nullptr) rebind(newer);
}

std::array<Rebinding, kSpawnVariantCount> spawn_variant_rebindings() {
  return {rebinding_of<kOldSpawn>(), rebinding_of<kOldSpawnp>(), rebinding_of<kPidfdSpawn>(),
          rebinding_of<kPidfdSpawnp>()};
}

}  // namespace gyre::agent

// Defines `function` as the version of a symbol that `versioned_name` gives.
#define GYRE_DEFINE_SPAWN(function, versioned_name, original)                                               \
  GYRE_EXPORT Spawn function;                                                                               \
  __asm__(".symver " #function ", " versioned_name ", remove");                                             \
  GYRE_EXPORT int function(int* child, const char* path, const posix_spawn_file_actions_t* actions,         \
                           const posix_spawnattr_t* attributes, Strings arguments, Strings environment) {   \
    return spawn_by(reinterpret_cast<Spawn*>(original), false, child, path, actions, attributes, arguments, \
                    environment);                                                                           \
  }

GYRE_DEFINE_SPAWN(gyre_spawn, "posix_spawn@@" GYRE_SPAWN_GLIBC_VERSION, next::posix_spawn.find())
GYRE_DEFINE_SPAWN(gyre_spawnp, "posix_spawnp@@" GYRE_SPAWN_GLIBC_VERSION, next::posix_spawnp.find())
#ifdef GYRE_OLD_SPAWN_GLIBC_VERSION
GYRE_DEFINE_SPAWN(gyre_old_spawn, "posix_spawn@" GYRE_OLD_SPAWN_GLIBC_VERSION, original_of(kOldSpawn))
GYRE_DEFINE_SPAWN(gyre_old_spawnp, "posix_spawnp@" GYRE_OLD_SPAWN_GLIBC_VERSION, original_of(kOldSpawnp))
#endif
