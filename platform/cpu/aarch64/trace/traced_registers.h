#pragma once

#include <sys/procfs.h>
#include <sys/types.h>
#include <sys/user.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

#include "platform/cpu/raw_syscall.h"
#include "platform/cpu/registers.h"
#include "platform/process/blocked_call.h"

namespace gyre {

// The vector registers of a stopped thread.
struct VectorState {
  // Empty if the thread is in SME's streaming mode, or has been killed.
  static std::optional<VectorState> of(pid_t tid);
  bool write_to(pid_t tid) const;

  user_fpsimd_struct plain{};
  // SVE's vectors and predicates, as a signal's frame has them. Empty unless the thread has used them since
  // its last system call.
  std::vector<char> scalable;
  uint16_t length = 0;  // of such a vector, in bytes
  uint16_t flags = 0;
};

// The registers of a thread that ptrace has stopped.
//
// By the time of a stop, the kernel has forgotten that the thread was in a system call. If the call is to be
// restarted, it has put the thread back at the instruction. So only the code around the thread can tell.
struct TracedRegisters {
  static constexpr bool kForgetsSystemCall = true;
  // The bytes below the stack pointer that may be in use. Go has a frame pointer there.
  static constexpr uint64_t kKeptBelowSp = 16;

  enum class Place : uint8_t {
    kElsewhere,
    kAtCall,
    kAtFailedCall,  // put back there by `restart_system_call`
    kAfterCall,
  };

  user_regs_struct raw{};
  uint64_t tpidr = 0;  // the thread pointer, which a core file has in another note
  Place place = Place::kElsewhere;
  bool has_64_bits = true;
  std::optional<VectorState> vectors;  // only after `read_rest_from`

  static TracedRegisters of_core(const elf_gregset_t& saved) {
    TracedRegisters registers;
    static_assert(sizeof registers.raw == sizeof saved);
    std::memcpy(&registers.raw, &saved, sizeof saved);
    return registers;
  }

  // Both fail only if the thread has been killed.
  bool read_from(pid_t tid);
  bool write_to(pid_t tid) const;
  // Adds what else the call stub needs to restore the thread.
  void read_rest_from(pid_t tid) { vectors = VectorState::of(tid); }

  static bool has_guarded_control_stack(pid_t tid);

  // False for a 32-bit program, whose calls have other numbers.
  bool is_native() const { return has_64_bits; }

  uint64_t pc() const { return raw.pc; }
  void set_pc(uint64_t pc) { raw.pc = pc; }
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
  cpu::SyscallArguments system_call_arguments() const {
    return {raw.regs[0], raw.regs[1], raw.regs[2], raw.regs[3], raw.regs[4], raw.regs[5]};
  }
  void set_call(int64_t number, const cpu::SyscallArguments& arguments) {
    raw.regs[cpu::kNumberRegister] = number;
    std::ranges::copy(arguments, raw.regs);
  }

  // The first argument of the call that the thread has just finished. The kernel has overwritten it, so this
  // is empty unless the code shows it, or `seen`: the call in which the thread slept just before the stop.
  std::optional<uint64_t> first_argument(pid_t tid, const std::optional<BlockedCall>& seen) const;
  // Does now what the kernel will do to the registers when the thread goes back into `seen`. Returns whether
  // that has changed them.
  bool prepare_to_go_on(const BlockedCall& seen);

  // Whether the thread will go into that call when it resumes. Nearly always it was asleep there.
  bool is_interrupted_call() const { return place == Place::kAtCall || place == Place::kAtFailedCall; }

  // At a system call stop: whether the call is over and has failed. The kernel shows 0 in x7 at its entry.
  bool has_call_failed() const { return raw.regs[7] != 0 && system_call_result() < 0; }
  void set_system_call_result(int64_t result) { raw.regs[0] = result; }

  // Has the thread make the system call again.
  void restart_system_call(uint64_t first_argument) {
    raw.regs[0] = first_argument;
    raw.pc -= cpu::kSystemCallSize;
    place = Place::kAtFailedCall;
  }

  // Makes an interrupted call fail with EINTR if a signal handler would have, even one with SA_RESTART.
  void fail_as_after_handler();

  cpu::Registers for_unwinding() const { return cpu::Registers::of_words(&raw); }

  // The registers in which the program may keep a pointer.
  std::vector<uint64_t> general() const { return {std::begin(raw.regs), std::end(raw.regs)}; }

  static std::vector<uint64_t> read_vector_words(pid_t tid) {
    return words_of(VectorState::of(tid).value_or(VectorState()).plain);
  }
  static std::vector<uint64_t> words_of(const elf_fpregset_t& vectors) {
    std::vector<uint64_t> words(2 * std::size(vectors.vregs));
    std::memcpy(words.data(), vectors.vregs, sizeof vectors.vregs);
    return words;
  }

 private:
  bool is_in(const BlockedCall& call) const;
  bool has_signal_frame_below(pid_t tid) const;
};

}  // namespace gyre
