#include "profiler/attach/borrower.h"

#include <linux/seccomp.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <future>

#include "platform/signal_safe/clock.h"
#include "profiler/buffer/arrival.h"

namespace gyre::attach {
namespace {

// Shuts the library's SandboxGate, if it has an address, for as long as this lives.
class ScopedShutGate {
 public:
  ScopedShutGate(pid_t tid, uint64_t address) : tid_(tid), address_(address) { set(1); }
  ScopedShutGate(const ScopedShutGate&) = delete;
  ScopedShutGate& operator=(const ScopedShutGate&) = delete;
  ~ScopedShutGate() { set(0); }

  bool is_anyone_passing() const {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return address_ != 0 && read_value<int32_t>(tid_, address_ + offsetof(buffer::SandboxGate, passing)) > 0;
  }

 private:
  void set(int32_t is_shut) const {
    if (address_ != 0) write_array(tid_, address_ + offsetof(buffer::SandboxGate, is_shut), &is_shut);
  }

  pid_t tid_;
  uint64_t address_;
};

// As in "0.10 0.20 0.30 2/345 6789".
uint64_t runnable_threads() {
  const std::string load = proc::read_file("/proc/loadavg").value_or("");
  return std::strtoull(load.c_str() + (load.rfind(' ', load.find('/')) + 1), nullptr, 10);
}

}  // namespace

// ptrace cannot let go of a thread that has not stopped, but the end of the tracing thread does.
bool Borrower::borrow(pid_t tid, const std::function<bool(BorrowedThread&)>& use) {
  if (is_rush()) return false;
  const ScopedSignalBlock own_signals;  // Ctrl-Z must not leave the thread stopped
  pid_t tracer = 0;
  const bool result = std::async(std::launch::async, [&] {
                        tracer = gettid();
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
  has_met_new_sandbox_ |= proc::number_in(status, "Seccomp") == SECCOMP_MODE_STRICT ||
                          !filter_counts_->contains(proc::number_in(status, "Seccomp_filters"));
}

void Borrower::note_stop(const BorrowedThread& borrowed) {
  const TracedThread& thread = borrowed.thread();
  costs_.note_stop(thread.tid(), borrowed.is_stopped() && thread.registers().is_interrupted_call());
}

bool Borrower::borrow_here(pid_t tid, const std::function<bool(BorrowedThread&)>& use) {
  const int64_t start = clock::now();
  std::optional<BorrowedThread> borrowed(std::in_place, target_, TracedThread::interrupt(target_.pid(), tid),
                                         area_);
  if (!borrowed->is_stopped()) return false;
  const bool result = use_outside_new_sandbox(*borrowed, use);
  note_stop(*borrowed);
  borrowed.reset();
  longest_pause_ = std::max(longest_pause_, clock::now() - start);
  return result;
}

bool Borrower::use_outside_new_sandbox(BorrowedThread& borrowed,
                                       const std::function<bool(BorrowedThread&)>& use) {
  const pid_t tid = borrowed.thread().tid();
  const ScopedShutGate gate(tid, target_.sandbox_gate());
  if (gate.is_anyone_passing()) return false;
  look_for_new_sandbox(tid);
  return !has_met_new_sandbox_ && use(borrowed);
}

}  // namespace gyre::attach
