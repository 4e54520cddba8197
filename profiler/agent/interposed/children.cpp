// The wrappers of the wait functions. Only the parent learns how a child has ended and what it has cost in
// all, and the kernel forgets both at once.
//
// These are cancellation points, so nothing here may need cleaning up.
#include <sys/wait.h>

#include "profiler/agent/connection/connection.h"
#include "profiler/agent/linking/libc_version.h"
#include "profiler/agent/linking/next.h"
#include "profiler/agent/processes/statements.h"

using namespace gyre::agent;

namespace {

using Wait4 = pid_t(pid_t which, int* status, int options, rusage* usage);

pid_t plain_wait4(pid_t which, int* status, int options, rusage* usage) {
  return next::wait4(which, status, options, usage);
}

// In an older glibc, wait and waitpid are cancellation points but wait4 is not. This does what they do there.
pid_t cancellable_wait4(pid_t which, int* status, int options, rusage* usage) {
  if (!is_libc_older_than(32)) return next::wait4(which, status, options, usage);
  int type = PTHREAD_CANCEL_DEFERRED;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
  const pid_t child = next::wait4(which, status, options, usage);
  pthread_setcanceltype(type, &type);
  return child;
}

// In glibc, too, the others are forms of wait4.
pid_t wait_for_child(Wait4 wait, pid_t which, int* status, int options, rusage* usage) {
  // A tracer is told of each thread's end with its whole process's usage, and of others' children.
  const bool may_be_tracer = (options & (__WALL | __WCLONE)) != 0;
  // A seccomp filter may judge the call by its arguments.
  if (!connection.open || may_be_tracer || gyre::sandbox::active) return wait(which, status, options, usage);
  int own_status = 0;
  rusage own_usage;
  if (status == nullptr) status = &own_status;
  if (usage == nullptr) usage = &own_usage;
  const pid_t child = wait(which, status, options, usage);
  if (child > 0 && (WIFEXITED(*status) || WIFSIGNALED(*status))) state_child_reaped(child, *status, *usage);
  return child;
}

}  // namespace

GYRE_EXPORT pid_t wait(int* status) { return wait_for_child(cancellable_wait4, -1, status, 0, nullptr); }

GYRE_EXPORT pid_t waitpid(pid_t which, int* status, int options) {
  return wait_for_child(cancellable_wait4, which, status, options, nullptr);
}

GYRE_EXPORT pid_t wait3(int* status, int options, rusage* usage) noexcept {
  return wait_for_child(plain_wait4, -1, status, options, usage);
}

GYRE_EXPORT pid_t wait4(pid_t which, int* status, int options, rusage* usage) noexcept {
  return wait_for_child(plain_wait4, which, status, options, usage);
}
