#include "profiler/agent/threads/signal_stacks.h"

#include "platform/cpu/signal_frame.h"

namespace gyre::agent {
namespace {

constexpr int kAutoDisarm = static_cast<int>(1U << 31);  // SS_AUTODISARM

// Bypasses sys::call. The call is the program's own, so the seccomp filters of other threads must not
// suppress it.
long ask_kernel(const stack_t* wanted, stack_t* previous) {
  return cpu::raw_syscall(SYS_sigaltstack, {sys::to_word(wanted), sys::to_word(previous)});
}

bool is_enabled(const stack_t& stack) { return (stack.ss_flags & SS_DISABLE) == 0; }

}  // namespace

void install_signal_stack(ThreadState& thread, ucontext_t* context) {
  const stack_t own = thread.signal_stack();
  stack_t current{nullptr, SS_DISABLE, 0};
  sys::call(SYS_sigaltstack, nullptr, &current);
  if (context != nullptr && (is_enabled(current) || context->uc_stack.ss_size != 0)) return;
  if (is_enabled(current)) {
    // The program set this stack before gyre was loaded. It stays with the kernel if it is in use, has
    // SS_AUTODISARM, or is Go's.
    if (current.ss_flags != 0 || current.ss_sp == own.ss_sp || has_go_runtime) return;
    thread.own.programs_signal_stack = current;
  }
  if (context != nullptr) {
    context->uc_stack = own;
  } else {
    sys::call(SYS_sigaltstack, &own, nullptr);
  }
}

bool remove_signal_stack(ThreadState& thread) {
  const stack_t none{nullptr, SS_DISABLE, 0};
  stack_t current{};
  if (sys::call(SYS_sigaltstack, nullptr, &current) != 0) return false;
  return current.ss_sp != thread.signal_stack().ss_sp || sys::call(SYS_sigaltstack, &none, nullptr) == 0;
}

long change_programs_signal_stack(ThreadState& thread, const stack_t* wanted, stack_t* previous) {
  const ScopedSignalBlock block;
  const stack_t own = thread.signal_stack();
  stack_t real{};
  if (const long error = ask_kernel(nullptr, &real); error != 0) return error;
  const bool kernel_has_ours = real.ss_sp == own.ss_sp;
  stack_t seen = kernel_has_ours ? thread.own.programs_signal_stack : real;
  if (is_on_stack(seen, reinterpret_cast<uintptr_t>(__builtin_frame_address(0)))) seen.ss_flags |= SS_ONSTACK;

  if (wanted != nullptr) {
    const int mode = wanted->ss_flags & ~kAutoDisarm;
    if ((seen.ss_flags & SS_ONSTACK) != 0) return -EPERM;
    if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE) return -EINVAL;
    if (mode != SS_DISABLE && wanted->ss_size < cpu::kLeastSignalStack) return -ENOMEM;
    // Only the kernel can implement SS_AUTODISARM, so a stack with that flag is really installed.
    const bool needs_kernel = mode != SS_DISABLE && (wanted->ss_flags & kAutoDisarm) != 0;
    if (needs_kernel || !kernel_has_ours) {
      if (const long error = ask_kernel(needs_kernel ? wanted : &own, nullptr); error != 0) return error;
    }
    thread.own.programs_signal_stack =
        mode == SS_DISABLE ? stack_t{nullptr, SS_DISABLE, 0} : stack_t{wanted->ss_sp, 0, wanted->ss_size};
  }
  if (previous != nullptr) *previous = seen;
  return 0;
}

}  // namespace gyre::agent
