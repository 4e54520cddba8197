#pragma once

#include <ucontext.h>

#include "platform/cpu/raw_syscall.h"
#include "platform/cpu/registers.h"
#include "platform/cpu/signal_frame.h"

// Restores the vector registers and the flags. Then copies `last` to `place`, and restores the signal mask
// and all other registers but x0, by which it jumps.
extern "C" [[noreturn]] void gyre_leave_handler(const void* registers, const fpsimd_context* vectors,
                                                const void* last, uintptr_t place, uint64_t flags);
extern "C" const char gyre_restore_mask[], gyre_restore_pc[];

// The registers' side of platform/signal_safe/restarted_sleep.h, which explains the problem.
//
// No instruction can jump without a register. But restart_syscall takes no argument and overwrites x0, so
// that one is free on the way there.
namespace gyre::cpu {

// Whether the thread is about to call restart_syscall.
inline bool is_about_to_restart_sleep(const ucontext_t& context, ProbePage probe_page) {
  return context.uc_mcontext.regs[kNumberRegister] == SYS_restart_syscall &&
         is_system_call_at(context.uc_mcontext.pc, probe_page);
}

// Whether the signal came in the last instructions of gyre_leave_handler, after it has restored the mask.
inline bool is_leaving_handler(const ucontext_t& context) {
  const auto* pc = reinterpret_cast<const char*>(context.uc_mcontext.pc);
  return pc >= +gyre_restore_mask && pc <= +gyre_restore_pc;
}

// Resumes a `context` of either of those kinds without rt_sigreturn, or returns if that cannot be done.
// `prepare(place)` is the last step before, and may refuse. `place` is the lowest address that will be
// written on the interrupted stack.
template <class Prepare>
void resume_context(const ucontext_t& context, Prepare prepare) {
  const mcontext_t& saved = context.uc_mcontext;
  // Those last instructions can be run again from their start, until they have given up their stack.
  const uint64_t pc = saved.pc == reinterpret_cast<uintptr_t>(gyre_restore_pc) ? saved.regs[0]
                      : is_leaving_handler(context) ? reinterpret_cast<uintptr_t>(gyre_restore_mask)
                                                    : saved.pc;
  const uint64_t last[] = {context.uc_sigmask.__val[0], pc, saved.regs[1], saved.regs[2], saved.regs[3],
                           saved.regs[kNumberRegister]};
  const uintptr_t place = saved.sp - sizeof last;
  const auto* vectors = find_context_record<const fpsimd_context>(context, FPSIMD_MAGIC);
  if (vectors == nullptr || has_shadow_stack() || !prepare(place)) return;
  gyre_leave_handler(saved.regs, vectors, last, place, saved.pstate);
}

}  // namespace gyre::cpu
