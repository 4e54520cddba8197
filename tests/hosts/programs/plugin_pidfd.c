// Stands in for the pidfd_spawn of glibc 2.39. Like that, it reaches the kernel past every wrapper.
#include <dlfcn.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DEFINE(name, libcs)                                                                         \
  int name(int* pidfd, const char* path, const posix_spawn_file_actions_t* actions,                 \
           const posix_spawnattr_t* attributes, char* const* arguments, char* const* environment) { \
    __typeof__(posix_spawn)* spawn = dlsym(dlopen("libc.so.6", RTLD_NOW), #libcs);                  \
    pid_t child;                                                                                    \
    const int error = spawn(&child, path, actions, attributes, arguments, environment);             \
    if (error == 0) *pidfd = (int)syscall(SYS_pidfd_open, child, 0);                                \
    return error;                                                                                   \
  }

DEFINE(pidfd_spawn, posix_spawn)
DEFINE(pidfd_spawnp, posix_spawnp)
