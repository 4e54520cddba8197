#pragma once

#include <sys/procfs.h>
#include <sys/ptrace.h>
#include <sys/types.h>
#include <sys/user.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

#include "platform/cpu/raw_syscall.h"
#include "platform/cpu/registers.h"
#include "platform/process/blocked_call.h"

namespace gyre {

// The registers of a thread that ptrace has stopped.
struct TracedRegisters {
  // Whether the kernel forgets, before a stop, that the thread was in a system call.
  static constexpr bool kForgetsSystemCall = false;
  // The bytes below the stack pointer that may be in use.
  static constexpr uint64_t kKeptBelowSp = cpu::kRedZone;

  user_regs_struct raw{};

  static TracedRegisters of_core(const elf_gregset_t& saved) {
    TracedRegisters registers;
    static_assert(sizeof registers.raw == sizeof saved);
    std::memcpy(&registers.raw, &saved, sizeof saved);
    return registers;
  }

  // Both fail only if the thread has been killed.
  bool read_from(pid_t tid) { return ptrace(PTRACE_GETREGS, tid, nullptr, &raw) == 0; }
  bool write_to(pid_t tid) const { return ptrace(PTRACE_SETREGS, tid, nullptr, &raw) == 0; }

  // Adds what else the call stub needs to restore the thread. On this CPU it saves the vectors by itself.
  void read_rest_from(pid_t /*tid*/) {}

  // False for a 32-bit program, whose calls have other numbers.
  bool is_native() const {
    constexpr uint64_t kLongModeSegment = 0x33;
    return raw.cs == kLongModeSegment;
  }

  uint64_t pc() const { return raw.rip; }
  void set_pc(uint64_t pc) { raw.rip = pc; }
  uint64_t sp() const { return raw.rsp; }
  uint64_t frame_pointer() const { return raw.rbp; }
  uint64_t thread_pointer() const { return raw.fs_base; }

  // The system call that the thread is in or has just finished, or -1.
  int64_t system_call() const { return static_cast<int64_t>(raw.orig_rax); }
  int64_t system_call_result() const { return static_cast<int64_t>(raw.rax); }
  std::array<uint64_t, 6> system_call_arguments() const {
    return {raw.rdi, raw.rsi, raw.rdx, raw.r10, raw.r8, raw.r9};
  }

  // The first argument of the call that the thread has just finished. `seen` is the call in which it slept
  // just before the stop.
  std::optional<uint64_t> first_argument(pid_t /*tid*/, const std::optional<BlockedCall>& /*seen*/) const {
    return raw.rdi;
  }
  // Does now what the kernel will do to the registers when the thread goes back into `seen`. Returns whether
  // that has changed them.
  bool prepare_to_go_on(const BlockedCall& /*seen*/) { return false; }

  // Whether the thread was asleep in that call, and will go back into it. The kernel's internal error codes
  // for a call to restart are 512 (ERESTARTSYS) to 516 (ERESTART_RESTARTBLOCK).
  bool is_interrupted_call() const {
    return system_call() >= 0 && system_call_result() <= -512 && system_call_result() >= -516;
  }

  // At a system call stop: whether the call is over and has failed. At a call's entry the result reads
  // ENOSYS.
  bool has_call_failed() const {
    return system_call_result() < 0 && system_call_result() != -ENOSYS && !is_interrupted_call();
  }
  void set_system_call_result(int64_t result) { raw.rax = result; }

  // Has the kernel make the system call again, unless a signal handler of the program runs first.
  void restart_system_call(uint64_t /*first_argument*/) {
    constexpr int64_t kRestartUnlessHandled = 514;  // the kernel's ERESTARTNOHAND
    raw.rax = static_cast<uint64_t>(-kRestartUnlessHandled);
  }

  // Makes an interrupted call fail with EINTR if a signal handler would have, even one with SA_RESTART.
  void fail_as_after_handler() {
    if (is_interrupted_call() && system_call_result() <= -514) raw.rax = static_cast<uint64_t>(-EINTR);
  }

  cpu::Registers for_unwinding() const {
    return {{{raw.rax, raw.rdx, raw.rcx, raw.rbx, raw.rsi, raw.rdi, raw.rbp, raw.rsp, raw.r8, raw.r9, raw.r10,
              raw.r11, raw.r12, raw.r13, raw.r14, raw.r15, raw.rip},
             true}};
  }

  // The registers in which the program may keep a pointer.
  std::vector<uint64_t> general() const {
    return {raw.rax, raw.rbx, raw.rcx, raw.rdx, raw.rsi, raw.rdi, raw.rbp, raw.r8,
            raw.r9,  raw.r10, raw.r11, raw.r12, raw.r13, raw.r14, raw.r15};
  }

  static std::vector<uint64_t> read_vector_words(pid_t tid) {
    user_fpregs_struct vectors{};
    ptrace(PTRACE_GETFPREGS, tid, nullptr, &vectors);
    return words_of(vectors);
  }
  static std::vector<uint64_t> words_of(const user_fpregs_struct& vectors) {
    std::vector<uint64_t> words(std::size(vectors.xmm_space) / 2);
    std::memcpy(words.data(), vectors.xmm_space, sizeof vectors.xmm_space);
    return words;
  }
};

}  // namespace gyre
