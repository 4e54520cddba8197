#include "platform/trace/thread_reaper.h"

#include <sys/wait.h>

#include <condition_variable>

#include "platform/process/proc.h"

namespace gyre {

// waitid also reports a traced thread's stops, which belong to the tracing thread. So peek before reaping.
void reap_if_dead(pid_t tid) {
  siginfo_t event{};
  waitid(P_PID, tid, &event, WEXITED | WNOHANG | WNOWAIT | __WALL);
  if (event.si_pid != 0 && event.si_code != CLD_TRAPPED)
    waitid(P_PID, tid, &event, WEXITED | WNOHANG | __WALL);
}

namespace {

void reap_until(const std::stop_token& stop, pid_t pid) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never_notified;
  while (!never_notified.wait_for(lock, stop, std::chrono::milliseconds(5),
                                  [&] { return stop.stop_requested(); })) {
    for (const pid_t tid : proc::threads(pid)) {
      if (tid != pid) reap_if_dead(tid);
    }
  }
}

}  // namespace

std::jthread start_thread_reaper(pid_t pid) { return std::jthread(reap_until, pid); }

}  // namespace gyre
