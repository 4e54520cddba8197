#include "profiler/attach/standstill.h"

#include <unistd.h>

#include <algorithm>

#include "platform/signal_safe/clock.h"

namespace gyre::attach {
namespace {

using clock::kMillisecond;

// Each adds to the pause of all.
constexpr size_t kMostHeld = 32;

}  // namespace

bool Standstill::is_called_for(pid_t pid) { return proc::age(pid).value_or(0) < 60 * clock::kSecond; }

Standstill::Standstill(Borrower& borrower, pid_t loader, std::vector<SurveyedThread> threads)
    : borrower_(borrower),
      loader_(loader),
      start_(clock::now()),
      loaders_cpu_time_(proc::cpu_time(borrower.target().pid(), loader)) {
  constexpr int kMostRounds = 8;
  const Target& target = borrower.target();
  for (const char* name : {"syscall", "prctl"})
    ways_into_sandbox_.push_back(target.libc().find(name).value_or(Range()));
  thread_local_lookup_ = target.loader().find("__tls_get_addr").value_or(Range());

  // The likeliest to enter a sandbox come first.
  std::ranges::stable_sort(threads, {}, [&](const SurveyedThread& thread) {
    return std::pair(thread.tid != target.pid(), thread.cost != StopCost::kRunning);
  });
  std::vector<pid_t> wanted;
  for (const SurveyedThread& thread : threads) {
    known_.insert(thread.tid);
    if (thread.tid != loader) wanted.push_back(thread.tid);
  }
  for (int round = 1; !wanted.empty(); ++round) {
    hold(wanted);
    if (round == kMostRounds || held_.size() == kMostHeld) break;
    wanted = newcomers();
    held_.remove_if([&](const BorrowedThread& held) {
      if (!may_be_past_wrapper(held.thread().registers())) return false;
      wanted.push_back(held.thread().tid());
      return true;
    });
    if (!wanted.empty()) usleep(50);
  }
  borrower_.look_for_new_sandbox(loader);
}

// They are all asked first, since each may have to wait for a CPU in order to stop.
void Standstill::hold(const std::vector<pid_t>& tids) {
  std::vector<std::unique_ptr<TracedThread>> stopping;
  for (const pid_t tid : tids) {
    if (held_.size() + stopping.size() == kMostHeld) break;
    if (borrower_.costs().of(tid) > StopCost::kRunning) continue;
    if (auto thread = TracedThread::interrupt(borrower_.target().pid(), tid))
      stopping.push_back(std::move(thread));
  }
  for (auto& thread : stopping) {
    const BorrowedThread& held = held_.emplace_back(borrower_.target(), std::move(thread), borrower_.area());
    if (held.is_stopped()) borrower_.look_for_new_sandbox(held.thread().tid());
  }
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

void Standstill::end_if_in_the_way() {
  const pid_t pid = borrower_.target().pid();
  if (held_.empty()) return;
  if (proc::thread_state(pid, loader_) == 'S' ||
      proc::cpu_time(pid, loader_) - loaders_cpu_time_ > 6 * kMillisecond ||
      clock::now() - start_ > 200 * kMillisecond) {
    end();
  }
}

void Standstill::end() {
  for (const BorrowedThread& held : held_) borrower_.note_stop(held);
  held_.clear();
}

}  // namespace gyre::attach
