#pragma once

#include <linux/filter.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "platform/x86_64/traced_registers.h"

namespace gyre {

// Throws an Error that says why `pid` cannot be traced and what to do about it, given the `errno` of the
// refusal: no such process, another tracer, another user, Yama, or a process that is not dumpable.
[[noreturn]] void fail_to_trace(pid_t pid, pid_t tid, int error);

// One thread of another process under ptrace. It is seized, not attached, so no signal is involved and
// the kernel resumes it if the tracer dies. Signals that arrive meanwhile are passed on at once, but for
// those of gyre's clocks: after a stop, their handler would make a sleeping call fail.
//
// A stop makes some system calls fail with EINTR (epoll_wait, sigtimedwait, sockets with a timeout); those
// are set to restart. A write that has blocked halfway cannot be restarted: see platform/blocked_call.h.
//
// ptrace ties a tracee to one thread of the tracer, so use an object from the thread that made it.
class TracedThread {
 public:
  enum class State { kRunning, kStopped, kGone };

  // Seizes the thread and asks it to stop. Null if it has ended; a refusal throws, as `fail_to_trace`.
  static std::unique_ptr<TracedThread> interrupt(pid_t pid, pid_t tid);
  TracedThread(const TracedThread&) = delete;
  TracedThread& operator=(const TracedThread&) = delete;
  // Lets the thread go. One that never stopped is let go when the tracer's thread ends.
  ~TracedThread();

  // For one that does not stop: the destructor is not to wait for it.
  void give_up() { state_ = State::kGone; }

  pid_t tid() const { return tid_; }

  // Looks whether the thread has stopped, without waiting.
  State poll();
  // Until it no longer runs, or the time is up.
  State wait(int64_t timeout_ns);

  // While it is stopped:
  const TracedRegisters& registers() const { return registers_; }
  std::vector<uint64_t> vector_registers() const;
  // The program's own, also during a call such as sigsuspend.
  uint64_t signal_mask() const;
  // Such a sequence relies on being begun again after any interruption.
  bool is_in_restartable_sequence() const;
  // Empty without CAP_SYS_ADMIN, or if this process has a filter itself.
  std::vector<std::vector<sock_filter>> seccomp_filters() const;

  // Each of these fails only if the thread has been killed, or the memory is out of reach.
  bool set_registers(const TracedRegisters& registers);
  bool set_signal_mask(uint64_t mask) const;
  // To memory that the process itself may not write. `code` is whole words.
  bool write_code(uint64_t address, std::span<const char> code) const;

  // Lets it run, still traced.
  void resume();
  bool stop(int64_t timeout_ns);
  // Lets it run until it has made that call, which must be one that never sleeps interruptibly.
  bool step_system_call(int64_t number, int64_t timeout_ns);

  // From the next `resume`, shows `mend` each system call that fails, for it to change the result. That ends
  // when it returns false, or if it is null.
  void mend_failed_calls(std::function<bool(TracedRegisters&)> mend);

 private:
  explicit TracedThread(pid_t tid) : tid_(tid) {}
  bool would_fail_for_clock_signal() const;
  void on_stop();
  void on_watched_call();

  pid_t tid_;
  State state_ = State::kRunning;
  bool is_interrupted_ = true;  // and has yet to stop for it
  int64_t awaited_call_ = -1;
  std::function<bool(TracedRegisters&)> mend_call_;
  TracedRegisters registers_;
};

}  // namespace gyre
