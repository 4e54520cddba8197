#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstddef>
#include <cstring>

#include "platform/cpu/raw_syscall.h"
#include "platform/cpu/trace/traced_registers.h"

namespace gyre::cpu {

// A thread's state, as the call stub keeps it. It has the form of a signal's frame,
// since only rt_sigreturn can restore every register.
struct SavedFrame {
  static bool has_room_for(const VectorState& vectors) {
    return sizeof(fpsimd_context) + size_of_scalable(vectors) + sizeof(_aarch64_ctx) <=
           sizeof context.uc_mcontext.__reserved;
  }

  SavedFrame(const TracedRegisters& from, uint64_t mask)
      : last{mask,
             from.pc(),
             from.raw.regs[1],
             from.raw.regs[2],
             from.raw.regs[3],
             from.raw.regs[kNumberRegister]},
        avoids_sigreturn(from.is_interrupted_call() && from.system_call() == SYS_restart_syscall ? 1 : 0) {
    context.uc_stack.ss_flags = -1;  // rt_sigreturn ignores such a stack, and leaves the thread's as it is
    std::memcpy(context.uc_mcontext.regs, &from.raw, sizeof from.raw);
    if (from.vectors && has_room_for(*from.vectors)) add_records(*from.vectors);
  }

  // These stand where the siginfo would.
  uint64_t last[6];           // for gyre_leave_handler. The stub takes the mask from here in either case
  uint64_t avoids_sigreturn;  // which would make the kernel forget how much is left of the sleep
  uint64_t unused[9] = {};
  ucontext_t context{};

 private:
  static size_t size_of_scalable(const VectorState& vectors) {
    return vectors.scalable.empty() ? 0 : sizeof(sve_context) + (vectors.scalable.size() + 15) / 16 * 16;
  }

  void add_records(const VectorState& vectors) {
    unsigned char* next = context.uc_mcontext.__reserved;
    fpsimd_context plain{{FPSIMD_MAGIC, sizeof plain}, vectors.plain.fpsr, vectors.plain.fpcr, {}};
    std::memcpy(plain.vregs, vectors.plain.vregs, sizeof plain.vregs);
    std::memcpy(next, &plain, sizeof plain);
    if (vectors.scalable.empty()) return;
    sve_context header{};
    header.head = {SVE_MAGIC, static_cast<uint32_t>(size_of_scalable(vectors))};
    header.vl = vectors.length;
    std::memcpy(next + sizeof plain, &header, sizeof header);
    std::memcpy(next + sizeof plain + sizeof header, vectors.scalable.data(), vectors.scalable.size());
  }
};
// As call_stub.S has them.
static_assert(offsetof(SavedFrame, context) == sizeof(siginfo_t) &&
              offsetof(SavedFrame, avoids_sigreturn) == 48 &&
              offsetof(SavedFrame, context.uc_sigmask) == 168 &&
              offsetof(SavedFrame, context.uc_mcontext.regs) == 312 &&
              offsetof(SavedFrame, context.uc_mcontext.__reserved) == 592);

}  // namespace gyre::cpu
