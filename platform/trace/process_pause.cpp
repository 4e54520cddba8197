#include "platform/trace/process_pause.h"

#include <unistd.h>

#include <algorithm>
#include <set>
#include <string>

#include "platform/error.h"
#include "platform/process/proc.h"
#include "platform/signal_safe/clock.h"
#include "platform/trace/thread_reaper.h"

namespace gyre {
namespace {

// /proc does not say whether a running thread is in the middle of a write, which a stop would cut short. Such
// a thread will soon block. So a running thread is stopped only once it has used kProofOfComputingNs of CPU
// time without blocking, or after kWatchNs.
constexpr uint64_t kProofOfComputingNs = 2'000'000;
constexpr int64_t kWatchNs = 100'000'000;
constexpr int64_t kGiveUpNs = 10'000'000'000;
constexpr useconds_t kNapUs = 30;
constexpr int kMostStalls = 7;

uint64_t switches_in(const std::string& status) { return proc::number_in(status, "voluntary_ctxt_switches"); }

}  // namespace

// A thread that is not paused yet.
struct ProcessPause::Pending {
  int64_t since_ns = clock::now();
  // Its counts when it was first seen running since it last blocked.
  uint64_t switches = UINT64_MAX;
  uint64_t cpu_time_ns = 0;
  PausedThread thread;
};

ProcessPause::ProcessPause(pid_t pid, StopEffect tolerated) : pid_(pid), tolerated_(tolerated) {
  pause_all(kWatchNs);
}

void ProcessPause::pause_all(int64_t watch_ns) {
  const int64_t start_ns = clock::now();
  const std::jthread reaper = start_thread_reaper(pid_);
  std::set<pid_t> gone;
  for (;;) {  // until no new thread turns up
    std::map<pid_t, Pending> pending;
    for (const pid_t tid : proc::threads(pid_)) {
      if (!threads_.contains(tid) && !gone.contains(tid)) pending[tid];
    }
    if (pending.empty()) break;
    while (!pending.empty()) {
      for (auto next = pending.begin(); next != pending.end();) {
        auto& [tid, progress] = *next;
        const Step step = try_to_pause(tid, progress, watch_ns);
        if (step == Step::kPaused) threads_[tid] = std::move(progress.thread);
        if (step == Step::kGone) gone.insert(tid);
        next = step == Step::kWaiting ? std::next(next) : pending.erase(next);
      }
      if (clock::now() - start_ns > kGiveUpNs) fail("process {} has a thread that does not stop", pid_);
      if (!pending.empty()) usleep(kNapUs);
    }
  }
  if (threads_.empty()) fail_to_trace(pid_, pid_, ESRCH);
}

ProcessPause::Step ProcessPause::try_to_pause(pid_t tid, Pending& pending, int64_t watch_ns) {
  PausedThread& thread = pending.thread;
  if (!thread.stopped) {
    const std::string status = proc::status(pid_, tid);
    const uint64_t switches = switches_in(status);
    if (proc::has_ended(proc::state_in(status))) return Step::kGone;
    const int64_t watched_ns = clock::now() - pending.since_ns;
    if (const auto call = blocked_call(pid_, tid)) {
      if (call->pc == 0) return Step::kGone;  // a worker of io_uring, which runs none of the program
      const bool cannot_stop = proc::state_in(status) == 'D';  // uninterruptible sleep
      if (cannot_stop && watched_ns < kWatchNs) return Step::kWaiting;
      if (cannot_stop || effect_of_stop(tid, *call) > tolerated_) {
        if (switches_in(proc::status(pid_, tid)) != switches) return Step::kWaiting;
        thread.asleep_in = *call;
        thread.switches = switches;
        return Step::kPaused;
      }
    } else if (watched_ns < watch_ns) {
      const uint64_t cpu_time = proc::schedstat(pid_, tid).running;
      if (std::exchange(pending.switches, switches) != switches) pending.cpu_time_ns = cpu_time;
      if (cpu_time - pending.cpu_time_ns < kProofOfComputingNs) return Step::kWaiting;
    }
    thread.stopped = TracedThread::interrupt(pid_, tid);
    if (!thread.stopped) return Step::kGone;
  }
  const TracedThread::State state = thread.stopped->poll();
  if (state == TracedThread::State::kRunning) return Step::kWaiting;
  return state == TracedThread::State::kStopped ? Step::kPaused : Step::kGone;
}

bool ProcessPause::advance(const std::function<bool(const TracedThread&)>& wanted) {
  std::map<pid_t, std::vector<uint64_t>> released;
  std::erase_if(threads_, [&](const auto& entry) {
    const auto& [tid, thread] = entry;
    return thread.stopped && wanted(*thread.stopped) &&
           released.emplace(tid, thread.stopped->registers().general()).second;
  });
  if (released.empty()) return false;
  usleep(kNapUs << stalls_);
  pause_all(0);
  // A thread whose registers have not changed got no CPU. On a busy machine, give them longer next time.
  const bool stalled = std::ranges::any_of(threads_, [&](const auto& entry) {
    const auto before = released.find(entry.first);
    const auto& stopped = entry.second.stopped;
    return before != released.end() && stopped && stopped->registers().general() == before->second;
  });
  stalls_ = std::clamp(stalls_ + (stalled ? 1 : -1), 0, kMostStalls);
  return true;
}

bool ProcessPause::undisturbed() const {
  return std::ranges::all_of(threads_, [&](const auto& entry) {
    const auto& [tid, thread] = entry;
    return thread.stopped ||
           (blocked_call(pid_, tid) && switches_in(proc::status(pid_, tid)) == thread.switches);
  });
}

}  // namespace gyre
