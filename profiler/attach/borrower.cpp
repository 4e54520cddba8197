#include "profiler/attach/borrower.h"

#include <absl/cleanup/cleanup.h>
#include <linux/seccomp.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include "platform/signal_safe/clock.h"
#include "profiler/buffer/arrival.h"

namespace gyre::attach {
namespace {

// Shuts the library's SandboxGate, if the process has one, for as long as this lives.
class ScopedShutGate {
 public:
  ScopedShutGate(const Target& target, pid_t tid)
      : target_(target), tid_(tid), address_(target.sandbox_gate()) {
    set(1);
  }
  ScopedShutGate(const ScopedShutGate&) = delete;
  ScopedShutGate& operator=(const ScopedShutGate&) = delete;
  ~ScopedShutGate() { set(0); }

  bool is_anyone_passing() const {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return address_ != 0 && read_value<int32_t>(tid_, address_ + offsetof(buffer::SandboxGate, passing)) > 0;
  }

 private:
  // After an exec the id may be another program's.
  void set(int32_t is_shut) const {
    if (address_ != 0 && target_.is_current(tid_))
      write_array(tid_, address_ + offsetof(buffer::SandboxGate, is_shut), &is_shut);
  }

  const Target& target_;
  pid_t tid_;
  uint64_t address_;
};

// The kernel adds a wait for a CPU when it ends, so the difference includes all of one that had begun before.
int64_t time_in_queue(pid_t pid, pid_t tid) {
  const auto times = proc::numbers(proc::read(pid, tid, "schedstat").value_or(""));
  return times.size() < 2 ? 0 : static_cast<int64_t>(times[1]);
}

// As in "0.10 0.20 0.30 2/345 6789".
uint64_t runnable_threads() {
  const std::string load = proc::read_file("/proc/loadavg").value_or("");
  return std::strtoull(load.c_str() + (load.rfind(' ', load.find('/')) + 1), nullptr, 10);
}

}  // namespace

// ptrace cannot let go of a thread that has not stopped, but the end of the tracing thread does.
bool Borrower::borrow(pid_t tid, const std::function<bool(BorrowedThread&)>& use) {
  if (is_in_new_sandbox(tid) || is_rush()) return false;
  const ScopedSignalBlock own_signals;  // Ctrl-Z must not leave the thread stopped
  pid_t tracer = 0;
  const bool result = std::async(std::launch::async, [&] {
                        tracer = gettid();
                        const absl::Cleanup last = [&] { let_stragglers_go(); };
                        return borrow_here(tid, use);
                      }).get();
  // The kernel does that a little after a join has returned.
  while (proc::thread_state(getpid(), tracer) != 'X') usleep(20);
  return result;
}

// A borrowed thread joins the queue for a CPU several times. So a long queue is waited out, unless it lasts.
bool Borrower::is_rush() {
  constexpr int64_t kPatience = 100 * clock::kMillisecond;
  static const uint64_t long_queue = 8 * static_cast<uint64_t>(get_nprocs());
  if (runnable_threads() < long_queue) {
    rush_start_ = 0;
    return false;
  }
  if (rush_start_ == 0) rush_start_ = clock::now();
  return clock::now() - rush_start_ < kPatience;
}

void Borrower::look_for_new_sandbox(pid_t tid) {
  if (!filter_counts_) return;
  const std::string status = proc::read(target_.pid(), tid, "status").value_or("");
  if (proc::number_in(status, "Seccomp") == SECCOMP_MODE_STRICT ||
      !filter_counts_->contains(proc::number_in(status, "Seccomp_filters")))
    newly_sandboxed_.insert(tid);
}

void Borrower::note_stop(const BorrowedThread& borrowed) {
  const TracedThread& thread = borrowed.thread();
  costs_.note_stop(thread.tid(), borrowed.is_stopped() && thread.registers().is_interrupted_call());
}

bool Borrower::borrow_here(pid_t tid, const std::function<bool(BorrowedThread&)>& use) {
  const int64_t queued_before = time_in_queue(target_.pid(), tid);
  const int64_t start = clock::now();
  std::optional<BorrowedThread> borrowed(std::in_place, target_, TracedThread::interrupt(target_.pid(), tid),
                                         area_);
  if (!borrowed->is_stopped()) return false;
  const bool result = use_outside_new_sandbox(*borrowed, use);
  note_stop(*borrowed);
  const int64_t queued = time_in_queue(target_.pid(), tid) - queued_before;
  borrowed.reset();
  const int64_t length = clock::now() - start;
  longest_pause_ = std::max(longest_pause_, {length, std::clamp<int64_t>(queued, 0, length)});
  return result;
}

// Each is mended as it stops, like any other. One that takes too long is left to the end of this thread.
void Borrower::let_stragglers_go() {
  const int64_t end = clock::now() + clock::kSecond;
  while (!stragglers_.empty() && clock::now() < end) {
    stragglers_.front()->wait(200 * clock::kMicrosecond);
    std::erase_if(stragglers_, [&](std::unique_ptr<TracedThread>& thread) {
      if (thread->poll() == TracedThread::State::kRunning) return false;
      note_stop(BorrowedThread(target_, std::move(thread), area_));
      return true;
    });
  }
  for (const auto& thread : stragglers_) thread->give_up();
  stragglers_.clear();
}

bool Borrower::use_outside_new_sandbox(BorrowedThread& borrowed,
                                       const std::function<bool(BorrowedThread&)>& use) {
  const pid_t tid = borrowed.thread().tid();
  const ScopedShutGate gate(target_, tid);
  if (gate.is_anyone_passing()) return false;
  look_for_new_sandbox(tid);
  return !is_in_new_sandbox(tid) && use(borrowed);
}

}  // namespace gyre::attach
