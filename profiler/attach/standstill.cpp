#include "profiler/attach/standstill.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "platform/signal_safe/clock.h"

namespace gyre::attach {
namespace {

using clock::kMillisecond;

// Each adds to the pause of all.
constexpr size_t kMostHeld = 32;

bool is_entering_sandbox(const std::optional<BlockedCall>& call) {
  return call && (call->number == SYS_seccomp || call->number == SYS_prctl);
}

// A program that starts often waits for its pages. It stops after that, and is none the worse.
bool can_be_held(StopCosts& costs, pid_t pid, pid_t tid) {
  if (costs.of(tid) <= StopCost::kRunning) return true;
  const auto call = blocked_call(pid, tid);
  return is_entering_sandbox(call) || (call && call->number < 0);
}

}  // namespace

bool Standstill::is_called_for(pid_t pid) { return proc::age(pid).value_or(0) < 60 * clock::kSecond; }

Standstill::Standstill(Borrower& borrower, pid_t loader)
    : borrower_(borrower),
      loader_(loader),
      start_(clock::now()),
      loaders_cpu_time_(proc::cpu_time(borrower.target().pid(), loader)),
      may_spin_(!borrower.target().has_only_glibcs_allocator()),
      reaper_(borrower.target().pid()) {
  const Target& target = borrower.target();
  for (const char* name : {"syscall", "prctl"})
    ways_into_sandbox_.push_back(target.libc().find(name).value_or(Range()));
  thread_local_lookup_ = target.loader().find("__tls_get_addr").value_or(Range());
}

void Standstill::begin(std::vector<SurveyedThread> threads) {
  constexpr int kMostRounds = 8;
  // The likeliest to enter a sandbox come first.
  std::ranges::stable_sort(threads, {}, [&](const SurveyedThread& thread) {
    return std::pair(thread.tid != borrower_.target().pid(), thread.cost != StopCost::kRunning);
  });
  std::vector<pid_t> wanted;
  for (const SurveyedThread& thread : threads) {
    known_.insert(thread.tid);
    if (thread.tid != loader_) wanted.push_back(thread.tid);
  }
  for (int round = 1; !wanted.empty(); ++round) {
    hold(wanted);
    if (round == kMostRounds) break;
    wanted = count() < kMostHeld ? newcomers() : std::vector<pid_t>();
    held_.remove_if([&](const BorrowedThread& held) {
      if (!may_be_past_wrapper(held.thread().registers())) return false;
      wanted.push_back(held.thread().tid());
      return true;
    });
    if (!wanted.empty()) usleep(50);
  }
  borrower_.look_for_new_sandbox(loader_);
}

Standstill::~Standstill() {
  let_go();
  for (Stopping& stopping : stopping_) borrower_.let_go_last(std::move(stopping.thread));
}

// They are all asked first, since each may have to wait for a CPU in order to stop. One that is in a long
// system call is not waited for: it cannot get back to the program without stopping.
void Standstill::hold(const std::vector<pid_t>& tids) {
  const pid_t pid = borrower_.target().pid();

  for (const pid_t tid : tids) {
    if (count() == kMostHeld) break;
    if (!can_be_held(borrower_.costs(), pid, tid)) continue;
    const int64_t cpu_time = proc::cpu_time(pid, tid);
    if (auto thread = TracedThread::interrupt(pid, tid)) stopping_.push_back({std::move(thread), cpu_time});
  }
  const auto is_worth_waiting_for = [&](const Stopping& stopping) {
    const pid_t tid = stopping.thread->tid();
    const char state = proc::thread_state(pid, tid);
    if (state == 'D') return is_entering_sandbox(blocked_call(pid, tid));
    return state == 't' || (state == 'R' && proc::cpu_time(pid, tid) - stopping.cpu_time < 5 * kMillisecond);
  };
  for (take_stopped(); std::ranges::any_of(stopping_, is_worth_waiting_for) && !is_overdue(); take_stopped())
    stopping_.front().thread->wait(100 * clock::kMicrosecond);
}

void Standstill::take_stopped() {
  stopping_.remove_if([&](Stopping& stopping) {
    if (stopping.thread->poll() == TracedThread::State::kRunning) return false;
    const BorrowedThread& held =
        held_.emplace_back(borrower_.target(), std::move(stopping.thread), borrower_.area());
    if (held.is_stopped()) borrower_.look_for_new_sandbox(held.thread().tid());
    return true;
  });
}

std::vector<pid_t> Standstill::newcomers() {
  std::vector<pid_t> tids = proc::threads(borrower_.target().pid());
  std::erase_if(tids, [&](pid_t tid) { return !known_.insert(tid).second; });
  return tids;
}

// It has been through the import slot, or the loader is filling that in, and the call is still to come.
bool Standstill::may_be_past_wrapper(const TracedRegisters& registers) const {
  const uint64_t pc = registers.pc();
  if (borrower_.target().loader().contains(pc)) return !thread_local_lookup_.contains(pc);
  return registers.system_call() < 0 &&
         std::ranges::any_of(ways_into_sandbox_, [&](const Range& way) { return way.contains(pc); });
}

bool Standstill::is_overdue() const { return clock::now() - start_ > clock::kSecond; }

void Standstill::end_if_in_the_way() {
  const pid_t pid = borrower_.target().pid();
  if (count() == 0) return;
  is_over_ = is_over_ || is_overdue() || proc::thread_state(pid, loader_) == 'S' ||
             (may_spin_ && proc::cpu_time(pid, loader_) - loaders_cpu_time_ > 6 * kMillisecond);
  is_over_ ? let_go() : take_stopped();
}

void Standstill::let_go() {
  take_stopped();
  for (const BorrowedThread& held : held_) borrower_.note_stop(held);
  held_.clear();
}

}  // namespace gyre::attach
