#pragma once

#include <elf.h>
#include <sys/procfs.h>
#include <sys/ptrace.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <vector>

#include "platform/cpu/registers.h"

namespace gyre {

// The registers of a thread that ptrace has stopped.
//
// By the time of a stop, the kernel has forgotten that the thread was in a system call. If the call is to be
// restarted, it has put the thread back at the instruction. So only the code around the thread can tell.
struct TracedRegisters {
  // Whether a system call's result takes the place of its first argument.
  static constexpr bool kLosesFirstArgument = true;

  enum class Place : uint8_t { kElsewhere, kAtCall, kAfterCall };

  user_regs_struct raw{};
  uint64_t tpidr = 0;  // the thread pointer, which a core file has in another note
  Place place = Place::kElsewhere;

  static TracedRegisters of_core(const elf_gregset_t& saved) {
    TracedRegisters registers;
    static_assert(sizeof registers.raw == sizeof saved);
    std::memcpy(&registers.raw, &saved, sizeof saved);
    return registers;
  }

  // Both fail only if the thread has been killed.
  bool read_from(pid_t tid) {
    if (!transfer(PTRACE_GETREGSET, tid, NT_PRSTATUS, raw) ||
        !transfer(PTRACE_GETREGSET, tid, NT_ARM_TLS, tpidr))
      return false;
    const auto code = static_cast<uint64_t>(ptrace(PTRACE_PEEKTEXT, tid, pc() - cpu::a64::kSize, nullptr));
    place = code >> 32 == cpu::a64::kSystemCall                    ? Place::kAtCall
            : static_cast<uint32_t>(code) == cpu::a64::kSystemCall ? Place::kAfterCall
                                                                   : Place::kElsewhere;
    return true;
  }
  bool write_to(pid_t tid) const {
    user_regs_struct copy = raw;
    return transfer(PTRACE_SETREGSET, tid, NT_PRSTATUS, copy);
  }

  uint64_t pc() const { return raw.pc; }
  uint64_t sp() const { return raw.sp; }
  uint64_t frame_pointer() const { return raw.regs[cpu::Registers::kFp]; }
  uint64_t thread_pointer() const { return tpidr; }

  // The system call that the thread is in or has just finished, or -1.
  int64_t system_call() const {
    return place == Place::kElsewhere ? int64_t{-1} : static_cast<uint32_t>(raw.regs[cpu::kNumberRegister]);
  }
  int64_t system_call_result() const {
    constexpr int64_t kToBeRestarted = -512;  // the kernel's ERESTARTSYS
    return is_interrupted_call() ? kToBeRestarted : static_cast<int64_t>(raw.regs[0]);
  }
  // After the call, the first is its result.
  std::array<uint64_t, 6> system_call_arguments() const {
    return {raw.regs[0], raw.regs[1], raw.regs[2], raw.regs[3], raw.regs[4], raw.regs[5]};
  }

  // Whether the thread will go into that call when it resumes. Nearly always it was asleep there.
  bool is_interrupted_call() const { return place == Place::kAtCall; }

  // At the stop after a system call: whether it has failed.
  bool has_call_failed() const { return place == Place::kAfterCall && system_call_result() < 0; }

  // Has the thread make the system call again.
  void restart_system_call(uint64_t first_argument) {
    raw.regs[0] = first_argument;
    raw.pc -= cpu::a64::kSize;
    place = Place::kAtCall;
  }

  cpu::Registers for_unwinding() const { return cpu::Registers::of_words(&raw); }

  // The registers in which the program may keep a pointer.
  std::vector<uint64_t> general() const { return {std::begin(raw.regs), std::end(raw.regs)}; }

  static std::vector<uint64_t> read_vector_words(pid_t tid) {
    elf_fpregset_t vectors{};
    transfer(PTRACE_GETREGSET, tid, NT_PRFPREG, vectors);
    return words_of(vectors);
  }
  static std::vector<uint64_t> words_of(const elf_fpregset_t& vectors) {
    std::vector<uint64_t> words(2 * std::size(vectors.vregs));
    std::memcpy(words.data(), vectors.vregs, sizeof vectors.vregs);
    return words;
  }

 private:
  template <class Set>
  static bool transfer(__ptrace_request request, pid_t tid, uintptr_t kind, Set& set) {
    iovec place{&set, sizeof set};
    return ptrace(request, tid, kind, &place) == 0;
  }
};

}  // namespace gyre
