// What the hosts use, and a glibc before 2.34 lacks.
#pragma once

#include <signal.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 34)
#define _Fork fork
#define execveat(...) syscall(SYS_execveat, __VA_ARGS__)

static inline void closefrom(int first) {
  for (long descriptor = first; descriptor < 1 << 16; descriptor++) close((int)descriptor);
}
#endif

static inline long least_signal_stack(void) {
#ifdef _SC_MINSIGSTKSZ
  return sysconf(_SC_MINSIGSTKSZ);
#else
  enum { kAuxiliaryEntry = 51 };  // AT_MINSIGSTKSZ, from Linux 5.14 on
  return getauxval(kAuxiliaryEntry) != 0 ? (long)getauxval(kAuxiliaryEntry) : SIGSTKSZ;
#endif
}

#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd __NR_pidfd_getfd
#endif
