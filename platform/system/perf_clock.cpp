#include "platform/system/perf_clock.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "platform/error.h"
#include "platform/signal_safe/clock_signal.h"
#include "platform/system/perf_ring.h"

namespace gyre {
namespace {

UniqueFd open_task_clock(pid_t tid, int64_t interval) {
  perf_event_attr clock{};
  clock.type = PERF_TYPE_SOFTWARE;
  clock.config = PERF_COUNT_SW_TASK_CLOCK;
  clock.sample_period = interval;
  clock.disabled = clock.exclude_kernel = clock.exclude_hv = clock.remove_on_exec = 1;
  UniqueFd event = open_perf_event(clock, tid, -1);
  if (event || errno != EINVAL) return event;
  clock.remove_on_exec = 0;  // before Linux 5.13
  return open_perf_event(clock, tid, -1);
}

// Some sandboxes, systemd's among them, kill a process that calls perf_event_open. So try it in a child.
bool asking_is_fatal() {
  if (prctl(PR_GET_SECCOMP) == 0) return false;
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    syscall(SYS_perf_event_open, nullptr, 0, -1, -1, 0);
    _exit(0);
  }
  int status = 0;
  return child < 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status);
}

}  // namespace

void PerfClocks::Unmap::operator()(void* page) const { munmap(page, getpagesize()); }

PerfClocks::PerfClocks() : placeholder_(open("/", O_PATH | O_CLOEXEC)) {
  slot_.reset(fcntl(placeholder_.get(), F_DUPFD_CLOEXEC, kPerfDescriptor));
  if (!slot_) slot_.reset(fcntl(placeholder_.get(), F_DUPFD_CLOEXEC, 0));
}

const std::optional<std::string>& PerfClocks::refusal() {
  if (std::exchange(probed_, true)) return refusal_;
  if (asking_is_fatal()) {
    refusal_ = "a seccomp filter forbids perf_event_open";
  } else if (kept_open_ = open_task_clock(0, 0); !kept_open_) {
    refusal_ = fmt::format("perf_event_open: {}", std::strerror(errno));
  }
  return refusal_;
}

PerfClocks::Clock PerfClocks::start(pid_t pid, pid_t tid, int64_t interval, int signal) {
  const UniqueFd event = refusal() ? UniqueFd() : open_task_clock(tid, interval);
  // The thread may have ended, and another process may have been given its id.
  if (!event || (tgkill(pid, tid, 0) != 0 && errno == ESRCH)) return nullptr;
  void* page = mmap(nullptr, getpagesize(), PROT_READ, MAP_SHARED, event.get(), 0);
  if (page == MAP_FAILED) return nullptr;
  Clock clock(page);

  const f_owner_ex owner{F_OWNER_TID, tid};
  const int slot = slot_.get();
  const bool started = dup3(event.get(), slot, O_CLOEXEC) == slot && fcntl(slot, F_SETOWN_EX, &owner) == 0 &&
                       fcntl(slot, F_SETSIG, signal) == 0 && fcntl(slot, F_SETFL, O_ASYNC) == 0 &&
                       ioctl(slot, PERF_EVENT_IOC_ENABLE, 0) == 0;
  dup3(placeholder_.get(), slot, O_CLOEXEC);
  return started ? std::move(clock) : nullptr;
}

}  // namespace gyre
