#pragma once

#include <fcntl.h>
#include <sys/resource.h>

#include "platform/signal_safe/syscall.h"

namespace gyre {

// Sets a memfd's size and seals it, so that another process can map it without risking SIGBUS.
inline bool size_and_seal(int memory, size_t size) {
  // Past the limit on file sizes, ftruncate would kill the process.
  rlimit limit{};
  if (sys::call(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &limit) == 0 && limit.rlim_cur < size) return false;
  sys::call(SYS_fchmod, memory, 0600);
  return sys::call(SYS_ftruncate, memory, size) == 0 &&
         sys::call(SYS_fcntl, memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0;
}

}  // namespace gyre
