#include "profiler/attach/sandbox/startup_freeze.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "platform/signal_safe/clock.h"

namespace gyre::attach {
namespace {

using clock::kMillisecond;

// Stopping each thread takes time, during which all the stopped ones wait. So no more than this are frozen.
constexpr size_t kMostHeld = 32;
// Only a process younger than this is frozen.
constexpr int64_t kStartupTime = 60 * clock::kSecond;
// A thread that uses this much CPU time without stopping is in a long system call. The loading thread is
// taken to be spinning on a lock once it has used kSpinning.
constexpr int64_t kLongSystemCall = 5 * kMillisecond, kSpinning = 6 * kMillisecond;

bool is_entering_sandbox(const std::optional<BlockedCall>& call) {
  return call && (call->number == SYS_seccomp || call->number == SYS_prctl);
}

// A thread is frozen if the stop costs nothing, or if it is installing a filter, or in a page fault. Page
// faults are common at startup, and the thread stops harmlessly once its page has come.
bool can_be_held(StopCosts& costs, pid_t pid, pid_t tid) {
  if (costs.of(tid) <= StopCost::kRunning) return true;
  const auto call = blocked_call(pid, tid);
  return is_entering_sandbox(call) || (call && call->number < 0);
}

}  // namespace

bool StartupFreeze::is_needed(pid_t pid) { return proc::age(pid).value_or(0) < kStartupTime; }

StartupFreeze::StartupFreeze(ThreadStopper& stopper, pid_t loader)
    : stopper_(stopper),
      loader_(loader),
      start_(clock::now()),
      loaders_cpu_time_(proc::schedstat(stopper.target().pid(), loader).running),
      may_spin_(!stopper.target().has_only_glibcs_allocator()),
      reaper_(start_thread_reaper(stopper.target().pid())) {
  const Target& target = stopper.target();
  for (const char* name : {"syscall", "prctl"})
    ways_into_sandbox_.push_back(target.libc().find(name).value_or(Range()));
  thread_local_lookup_ = target.loader().find("__tls_get_addr").value_or(Range());
}

void StartupFreeze::begin(std::vector<SurveyedThread> threads) {
  constexpr int kMostRounds = 8;
  // Freeze first the threads most likely to install a filter: the main thread, and then the running ones.
  std::ranges::stable_sort(threads, {}, [&](const SurveyedThread& thread) {
    return std::pair(thread.tid != stopper_.target().pid(), thread.cost != StopCost::kRunning);
  });
  std::vector<pid_t> wanted;
  for (const SurveyedThread& thread : threads) {
    known_.insert(thread.tid);
    if (thread.tid != loader_) wanted.push_back(thread.tid);
  }
  for (int round = 1; !wanted.empty(); ++round) {
    hold(wanted);
    if (round == kMostRounds) break;
    wanted = count() < kMostHeld ? new_threads() : std::vector<pid_t>();
    held_.remove_if([&](const StoppedThread& held) {
      if (!may_be_past_wrapper(held.thread().registers())) return false;
      wanted.push_back(held.thread().tid());
      return true;
    });
    if (!wanted.empty()) usleep(50);
  }
  stopper_.look_for_new_sandbox(loader_);
}

StartupFreeze::~StartupFreeze() {
  resume_all();
  for (Stopping& stopping : stopping_) stopper_.detach_later(std::move(stopping.thread));
}

// Asks all the threads to stop before waiting for any, since each may need a CPU in order to stop. A thread
// in a long system call is not waited for, because it cannot return to the program without stopping.
void StartupFreeze::hold(const std::vector<pid_t>& tids) {
  const pid_t pid = stopper_.target().pid();

  for (const pid_t tid : tids) {
    if (count() == kMostHeld) break;
    if (!can_be_held(stopper_.costs(), pid, tid)) continue;
    const int64_t cpu_time = proc::schedstat(pid, tid).running;
    if (auto thread = TracedThread::interrupt(pid, tid)) stopping_.push_back({std::move(thread), cpu_time});
  }
  const auto is_worth_waiting_for = [&](const Stopping& stopping) {
    const pid_t tid = stopping.thread->tid();
    const char state = proc::thread_stat(pid, tid).state;
    if (state == 'D') return is_entering_sandbox(blocked_call(pid, tid));
    return state == 't' ||
           (state == 'R' && proc::schedstat(pid, tid).running - stopping.cpu_time < kLongSystemCall);
  };
  for (take_stopped(); std::ranges::any_of(stopping_, is_worth_waiting_for) && !is_overdue(); take_stopped())
    stopping_.front().thread->wait(100 * clock::kMicrosecond);
}

void StartupFreeze::take_stopped() {
  stopping_.remove_if([&](Stopping& stopping) {
    if (stopping.thread->poll() == TracedThread::State::kRunning) return false;
    const StoppedThread& held =
        held_.emplace_back(stopper_.target(), std::move(stopping.thread), stopper_.area());
    if (held.is_stopped()) stopper_.look_for_new_sandbox(held.thread().tid());
    return true;
  });
}

std::vector<pid_t> StartupFreeze::new_threads() {
  std::vector<pid_t> tids = proc::threads(stopper_.target().pid());
  std::erase_if(tids, [&](pid_t tid) { return !known_.insert(tid).second; });
  return tids;
}

// Whether the thread may be about to install a filter without passing gyre's wrapper: it is already inside
// libc's syscall() or prctl(), or the loader is resolving a call for it. Such a thread is let run a little.
bool StartupFreeze::may_be_past_wrapper(const TracedRegisters& registers) const {
  const uint64_t pc = registers.pc();
  if (stopper_.target().loader().contains(pc)) return !thread_local_lookup_.contains(pc);
  return registers.system_call() < 0 &&
         std::ranges::any_of(ways_into_sandbox_, [&](const Range& way) { return way.contains(pc); });
}

bool StartupFreeze::is_overdue() const { return clock::now() - start_ > clock::kSecond; }

void StartupFreeze::end_if_blocking() {
  const pid_t pid = stopper_.target().pid();
  if (count() == 0) return;
  is_over_ = is_over_ || is_overdue() || proc::thread_stat(pid, loader_).state == 'S' ||
             (may_spin_ && proc::schedstat(pid, loader_).running - loaders_cpu_time_ > kSpinning);
  is_over_ ? resume_all() : take_stopped();
}

void StartupFreeze::resume_all() {
  take_stopped();
  for (const StoppedThread& held : held_) stopper_.note_stop(held);
  held_.clear();
}

}  // namespace gyre::attach
