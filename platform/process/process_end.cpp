#include "platform/process/process_end.h"

#include "platform/error.h"
#include "platform/process/proc.h"

namespace gyre {

void fail_if_ended(pid_t pid) {
  if (!proc::read(pid, "stat") && (errno == ENOENT || errno == ESRCH)) fail("there is no process {}", pid);
  // Look twice, since a thread may create another and end between the listing and the reading of its state.
  for (int look = 0; look < 2; ++look) {
    for (const pid_t tid : proc::threads(pid)) {
      if (!proc::thread_stat(pid, tid).is_ending) return;
    }
  }
  fail("process {} has ended", pid);
}

}  // namespace gyre
