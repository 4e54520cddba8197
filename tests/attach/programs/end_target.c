// Preloaded into gyre: kills process END_TARGET just before gyre's Nth look at it, with N from END_AT_LOOK.
// A look counts only if it has a call stack of its own, so a loop does not make thousands.
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { kDepth = 24, kMostLooks = 4096 };

// Returns 0 for a call stack that has been seen before.
static int number_of_look(void) {
  static uintptr_t seen[kMostLooks];
  static int count;
  void* frames[kDepth];
  uintptr_t hash = 0;
  for (int i = backtrace(frames, kDepth); i-- > 0;) hash = hash * 31 + (uintptr_t)frames[i];
  for (int i = 0; i < count; i++) {
    if (seen[i] == hash) return 0;
  }
  if (count == kMostLooks) abort();
  seen[count] = hash;
  return ++count;
}

static int has_memory(pid_t pid) {
  char byte = 0;
  const struct iovec local = {&byte, 1}, remote = {NULL, 1};
  return syscall(SYS_process_vm_readv, pid, &local, 1, &remote, 1, 0) < 0 && errno == EFAULT;
}

static void before_look(void) {
  const char* target = getenv("END_TARGET");
  const char* last = getenv("END_AT_LOOK");
  if (target == NULL || last == NULL || number_of_look() != atoi(last)) return;
  kill(atoi(target), SIGKILL);
  while (has_memory(atoi(target))) usleep(100);
}

ssize_t process_vm_readv(pid_t tid, const struct iovec* local, unsigned long local_count,
                         const struct iovec* remote, unsigned long remote_count, unsigned long flags) {
  before_look();
  return syscall(SYS_process_vm_readv, tid, local, local_count, remote, remote_count, flags);
}

long ptrace(long request, long tid, long address, long data) {
  before_look();
  long (*next)(long, long, long, long) = dlsym(RTLD_NEXT, "ptrace");
  return next(request, tid, address, data);
}
