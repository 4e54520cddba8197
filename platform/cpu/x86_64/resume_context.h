#pragma once

#include <ucontext.h>

#include <csignal>

#include "platform/cpu/raw_syscall.h"
#include "platform/cpu/registers.h"

// Restores the vector registers, r14 and r15. Then copies `saved` to `place`, and restores the signal mask
// and the other registers from there with the call stub's code.
extern "C" [[noreturn]] void gyre_leave_handler(const void* saved, const void* vectors, uint64_t components,
                                                uint64_t r14, uint64_t r15, uintptr_t place);
extern "C" const char gyre_stub_restore[], gyre_stub_transfer_rest[];

// The registers' side of platform/signal_safe/restarted_sleep.h, which explains the problem.
namespace gyre::cpu {

// Whether the thread is about to call restart_syscall. The kernel has then moved rip back over the `syscall`
// instruction, whose end is still in rcx.
inline bool is_about_to_restart_sleep(const ucontext_t& context, ProbePage /*probe_page*/) {
  const gregset_t& saved = context.uc_mcontext.gregs;
  return saved[REG_RAX] == SYS_restart_syscall && saved[REG_RCX] == saved[REG_RIP] + 2;
}

// Whether the signal came in the last instructions of gyre_leave_handler, after it has restored the mask.
inline bool is_leaving_handler(const ucontext_t& context) {
  const auto* pc = reinterpret_cast<const char*>(context.uc_mcontext.gregs[REG_RIP]);
  return pc >= +gyre_stub_restore && pc < +gyre_stub_transfer_rest;
}

inline bool has_shadow_stack() {
  uint64_t pointer = 0;
  asm volatile("rdsspq %0" : "+r"(pointer));  // does nothing without one
  return pointer != 0;
}

// Resumes `context` without rt_sigreturn, or returns if that cannot be done. `prepare(place)` is the last
// step before, and may refuse. `place` is the lowest address that will be written on the interrupted stack.
template <class Prepare>
void resume_context(const ucontext_t& context, Prepare prepare) {
  constexpr size_t kLegacySize = 512;
  constexpr int kOrder[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI, REG_RBP, REG_R8,
                            REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_EFL, REG_RIP};
  const auto* vectors = reinterpret_cast<const char*>(context.uc_mcontext.fpregs);
  const auto* extension = reinterpret_cast<const _fpx_sw_bytes*>(vectors + kLegacySize) - 1;
  const gregset_t& saved = context.uc_mcontext.gregs;
  uint64_t words[1 + std::size(kOrder)] = {context.uc_sigmask.__val[0]};
  for (size_t i = 0; i < std::size(kOrder); ++i) words[1 + i] = saved[kOrder[i]];
  const uintptr_t place = saved[REG_RSP] - kRedZone - sizeof words;
  if (extension->magic1 != FP_XSTATE_MAGIC1 || has_shadow_stack() || !prepare(place)) return;
  gyre_leave_handler(words, vectors, extension->xstate_bv, saved[REG_R14], saved[REG_R15], place);
}

}  // namespace gyre::cpu
