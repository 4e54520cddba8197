// Faults for a copy of gyre. Each strikes only in the command, and not in the collector that it starts.
//
// DIE_AT_PTRACE=N kills gyre just after its Nth ptrace call.
// END_AT_LOOK=N kills process END_TARGET just before gyre's Nth look at it. A look counts only if it has a
// call stack of its own, so a loop does not make thousands.
#include <errno.h>
#include <execinfo.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { kDepth = 24, kMostLooks = 4096 };

static int die_at_ptrace;
static int end_at_look;
static pid_t end_target;

static int take_variable(const char* name) {
  const char* value = getenv(name);
  const int number = value != NULL ? atoi(value) : 0;
  unsetenv(name);
  return number;
}

__attribute__((constructor)) static void read_variables(void) {
  die_at_ptrace = take_variable("DIE_AT_PTRACE");
  end_at_look = take_variable("END_AT_LOOK");
  end_target = take_variable("END_TARGET");
}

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
  if (end_target == 0 || number_of_look() != end_at_look) return;
  kill(end_target, SIGKILL);
  while (has_memory(end_target)) usleep(100);
}

ssize_t __wrap_process_vm_readv(pid_t tid, const struct iovec* local, unsigned long local_count,
                                const struct iovec* remote, unsigned long remote_count, unsigned long flags) {
  before_look();
  return syscall(SYS_process_vm_readv, tid, local, local_count, remote, remote_count, flags);
}

long __real_ptrace(long request, long tid, long address, long data);

long __wrap_ptrace(long request, long tid, long address, long data) {
  static int count;
  before_look();
  const long result = __real_ptrace(request, tid, address, data);
  if (++count == die_at_ptrace) raise(SIGKILL);
  return result;
}
