#include "profiler/attach/borrower.h"

#include <linux/seccomp.h>
#include <unistd.h>

#include <future>

#include "platform/signal_safe/clock.h"

namespace gyre::attach {

// ptrace cannot let go of a thread that has not stopped, but the end of the tracing thread does.
bool Borrower::borrow(pid_t tid, const std::function<bool(BorrowedThread&)>& use) {
  const ScopedSignalBlock own_signals;  // Ctrl-Z must not leave the thread stopped
  pid_t tracer = 0;
  const bool result = std::async(std::launch::async, [&] {
                        tracer = gettid();
                        return borrow_here(tid, use);
                      }).get();
  // The kernel does that a little after a join has returned.
  while (!result && proc::thread_state(getpid(), tracer) != 'X') usleep(20);
  return result;
}

bool Borrower::is_in_new_sandbox(pid_t tid) const {
  if (!filter_counts_) return false;
  const std::string status = proc::read(target_.pid(), tid, "status").value_or("");
  return proc::number_in(status, "Seccomp") == SECCOMP_MODE_STRICT ||
         !filter_counts_->contains(proc::number_in(status, "Seccomp_filters"));
}

bool Borrower::borrow_here(pid_t tid, const std::function<bool(BorrowedThread&)>& use) {
  const int64_t start = clock::now();
  std::optional<BorrowedThread> borrowed(std::in_place, target_, tid, area_);
  if (!borrowed->is_stopped()) return false;
  has_met_new_sandbox_ |= is_in_new_sandbox(tid);
  const bool result = !has_met_new_sandbox_ && use(*borrowed);
  costs_.note_stop(tid, borrowed->is_stopped() && borrowed->thread().registers().is_interrupted_call());
  borrowed.reset();
  longest_pause_ = std::max(longest_pause_, clock::now() - start);
  return result;
}

}  // namespace gyre::attach
