#include "platform/process_end.h"

#include <algorithm>

#include "platform/error.h"
#include "platform/proc.h"

namespace gyre {

void fail_if_ended(pid_t pid) {
  if (!proc::read(pid, "stat") && (errno == ENOENT || errno == ESRCH)) fail("there is no process {}", pid);
  const auto are_all_ending = [pid] {
    return std::ranges::all_of(proc::threads(pid), [pid](pid_t tid) { return proc::is_ending(pid, tid); });
  };
  // A thread may make another, and end, between the listing and the look at it.
  for (int look = 0; look < 2; ++look) {
    if (!are_all_ending()) return;
  }
  fail("process {} has ended", pid);
}

}  // namespace gyre
