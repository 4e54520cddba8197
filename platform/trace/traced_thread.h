#pragma once

#include <linux/filter.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "platform/cpu/trace/traced_registers.h"
#include "platform/process/blocked_call.h"

namespace gyre {

// Throws an Error that says why `pid` cannot be traced and what to do about it, given the `errno` of the
// refusal: no such process, another tracer, another user, Yama, or a process that is not dumpable.
[[noreturn]] void fail_to_trace(pid_t pid, pid_t tid, int error);

// One thread of another process under ptrace. It is taken with PTRACE_SEIZE, so no signal is involved and the
// kernel resumes it if the tracer dies. Signals that arrive meanwhile are passed on at once. Those of gyre's
// clocks are dropped, since after a stop their handler would make a sleeping call fail with EINTR.
//
// A stop makes some system calls fail with EINTR (epoll_wait, sigtimedwait, sockets with a timeout), so this
// class sets them to restart. A write that has blocked halfway cannot be restarted: see blocked_call.h.
//
// ptrace ties a tracee to one thread of the tracer, so use an object from the thread that made it.
class TracedThread {
 public:
  enum class State { kRunning, kStopped, kGone };

  // Seizes the thread and asks it to stop. Null if it has ended; a refusal throws, as `fail_to_trace`.
  static std::unique_ptr<TracedThread> interrupt(pid_t pid, pid_t tid);
  TracedThread(const TracedThread&) = delete;
  TracedThread& operator=(const TracedThread&) = delete;
  // Detaches. A thread that never stopped cannot be detached; the kernel does so when the tracing thread
  // ends.
  ~TracedThread();

  // Keeps the destructor from waiting for a thread that does not stop.
  void give_up() { state_ = State::kGone; }

  pid_t tid() const { return tid_; }

  // Looks whether the thread has stopped, without waiting.
  State poll();
  // Waits until the thread has stopped or ended, or the time is up.
  State wait(int64_t timeout_ns);

  // These queries need the thread to be stopped.
  const TracedRegisters& registers() const { return registers_; }
  // With all that the call stub needs to restore the thread.
  TracedRegisters all_registers() const;
  // For a thread that has just finished a system call. Empty if the first can no longer be told.
  std::optional<cpu::SyscallArguments> finished_call_arguments() const;
  std::vector<uint64_t> vector_registers() const { return TracedRegisters::read_vector_words(tid_); }
  // The thread's lasting mask, even during a call such as sigsuspend that sets a temporary one.
  uint64_t signal_mask() const;
  // Whether a handler of the program's is going to run when it resumes.
  bool has_handled_signal_pending() const;
  // Whether it is in an rseq critical section, which must be restarted after any interruption.
  bool is_in_restartable_sequence() const;
  // Empty without CAP_SYS_ADMIN, or if this process has a filter itself.
  std::vector<std::vector<sock_filter>> seccomp_filters() const;

  // Call at the first stop, if the thread may be sent elsewhere before it goes back into its system call.
  void prepare_for_detours();

  // Each of these fails only if the thread has been killed, or the memory is out of reach.
  bool set_registers(const TracedRegisters& registers);
  bool set_signal_mask(uint64_t mask) const;
  // Writes to memory that is read-only for the process. The size of `code` is a multiple of a word.
  bool write_code(uint64_t address, std::span<const char> code) const;

  // Lets it run, still traced.
  void resume();
  bool stop(int64_t timeout_ns);
  // Runs the thread until it has made the system call `number`, which must not sleep interruptibly.
  bool step_system_call(int64_t number, int64_t timeout_ns);

  // From the next `resume`, passes each system call that fails to `interceptor`, which may change its result.
  // The interception ends when `interceptor` returns false, or is null.
  void intercept_failed_calls(std::function<bool(TracedRegisters&)> interceptor);

 private:
  explicit TracedThread(pid_t tid) : tid_(tid) {}
  uint64_t pending_clock_signals() const;
  bool would_fail_for_clock_signal() const;
  bool run_to_entry(int64_t number, int64_t timeout_ns);
  void reenter_call();
  void on_signal(int number);
  void on_stop();
  void on_watched_call();

  pid_t tid_;
  State state_ = State::kRunning;
  bool is_interrupted_ = true;    // PTRACE_INTERRUPT has been sent, and its stop is still to come
  bool is_at_call_stop_ = false;  // the last stop was at a system call's entry or exit
  bool was_redirected_ = false;
  bool holds_signals_ = false;
  int64_t awaited_call_ = -1;
  std::function<bool(TracedRegisters&)> interceptor_;
  TracedRegisters registers_;
  std::optional<BlockedCall> call_before_stop_;  // read only where the registers cannot tell all of it
};

}  // namespace gyre
