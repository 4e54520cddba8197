#pragma once

#include <ucontext.h>

#include <csignal>

#include "platform/signal_safe/syscall.h"
#include "platform/x86_64/registers.h"

// Restores the vector registers, r14 and r15, and then all else from a copy of `saved` at `place`, as the
// call stub does.
extern "C" [[noreturn]] void gyre_leave_handler(const void* saved, const void* vectors, uint64_t components,
                                                uint64_t r14, uint64_t r15, uintptr_t place);
extern "C" const char gyre_stub_restore[], gyre_stub_transfer_rest[];

// After a stop, a thread that was in poll, nanosleep or a timed futex wait passes through user mode to call
// restart_syscall. If a handler runs just there, its rt_sigreturn makes the kernel forget the call, which
// fails with EINTR. So a handler that the program is not to notice must leave by another way.
namespace gyre::cpu {

// The kernel has stepped back over the `syscall` instruction, which left its end in rcx.
inline bool is_about_to_restart_sleep(const ucontext_t& context) {
  const gregset_t& saved = context.uc_mcontext.gregs;
  return saved[REG_RAX] == SYS_restart_syscall && saved[REG_RCX] == saved[REG_RIP] + 2;
}

// That way opens the mask some instructions before its end, so a signal that came meanwhile is taken there.
inline bool is_leaving_handler(const ucontext_t& context) {
  const auto pc = static_cast<uintptr_t>(context.uc_mcontext.gregs[REG_RIP]);
  return pc >= sys::to_word(gyre_stub_restore) && pc < sys::to_word(gyre_stub_transfer_rest);
}

inline bool has_shadow_stack() {
  uint64_t pointer = 0;
  asm volatile("rdsspq %0" : "+r"(pointer));  // does nothing without one
  return pointer != 0;
}

// For a handler that has all signals blocked. Goes back to `context`, or returns if only rt_sigreturn can.
// The signal stack may need setting if the handler has chosen one, or the kernel has disarmed it.
inline void leave_handler_without_sigreturn(const ucontext_t& context, bool sets_signal_stack) {
  constexpr size_t kLegacySize = 512;
  const auto* vectors = reinterpret_cast<const char*>(context.uc_mcontext.fpregs);
  const auto* extension = reinterpret_cast<const _fpx_sw_bytes*>(vectors + kLegacySize) - 1;
  const auto r = [&](int name) { return static_cast<uint64_t>(context.uc_mcontext.gregs[name]); };
  const uint64_t words[] = {context.uc_sigmask.__val[0],
                            r(REG_RAX),
                            r(REG_RBX),
                            r(REG_RCX),
                            r(REG_RDX),
                            r(REG_RSI),
                            r(REG_RDI),
                            r(REG_RBP),
                            r(REG_R8),
                            r(REG_R9),
                            r(REG_R10),
                            r(REG_R11),
                            r(REG_R12),
                            r(REG_R13),
                            r(REG_EFL),
                            r(REG_RIP)};
  const uintptr_t place = r(REG_RSP) - kRedZone - sizeof words;
  if (extension->magic1 != FP_XSTATE_MAGIC1 || has_shadow_stack() || sys::probe_page(place) != 1 ||
      !sandbox::allows(SYS_rt_sigprocmask, {SIG_SETMASK, place, 0, sizeof(uint64_t)})) {
    return;
  }
  if (sets_signal_stack && sys::call(SYS_sigaltstack, &context.uc_stack, nullptr) == -ENOSYS) return;
  gyre_leave_handler(words, vectors, extension->xstate_bv, r(REG_R14), r(REG_R15), place);
}

}  // namespace gyre::cpu
