#include "profiler/agent/signals/signal_actions.h"

#include "platform/cpu/signal_frame.h"
#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/restarted_sleep.h"
#include "profiler/agent/api/control.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/linking/next.h"
#include "profiler/agent/sampling/sampler.h"
#include "profiler/agent/signals/handler_stubs.h"
#include "profiler/agent/signals/interrupted_calls.h"
#include "profiler/agent/threads/shared_signal.h"
#include "profiler/agent/threads/signal_masks.h"
#include "profiler/agent/threads/signal_stacks.h"
#include "profiler/agent/threads/thread_clocks.h"

namespace gyre::agent {
namespace {

bool has_handler(const struct sigaction& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

// A struct sigaction that a handler can read while another thread sets it. The function and its flags share
// one atomic word: an address has at most 52 bits, and the flags use their lowest 4 and highest 8.
class StoredAction {
 public:
  void store(const struct sigaction& action) {
    const auto flags = static_cast<uint64_t>(static_cast<uint32_t>(action.sa_flags));
    mask_ = mask_of(action.sa_mask) & ~(signal_bit(SIGKILL) | signal_bit(SIGSTOP));
    word_ = sys::to_word(action.sa_handler) << 12 | flags >> 24 << 4 | (flags & 0xf);
  }

  struct sigaction load() const {
    const uint64_t word = word_;
    struct sigaction action {};
    action.sa_handler = reinterpret_cast<sighandler_t>(word >> 12);
    action.sa_flags = static_cast<int>((word & 0xff0) << 20 | (word & 0xf));
    store_mask(action.sa_mask, mask_);
    return action;
  }

 private:
  static_assert(cpu::kAddressBits <= 52);
  std::atomic<uint64_t> word_;
  std::atomic<SignalMask> mask_;
};

StoredAction programs_actions[NSIG];
std::atomic<SignalMask> intercepted;
std::atomic<pid_t> spare_signal_lock;

// The Go runtime is recognised by the flags and mask with which it installs its SIGURG handler.
bool is_like_go(const struct sigaction& action) {
  constexpr int kFlags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  return (action.sa_flags & kFlags) == kFlags && (mask_of(action.sa_mask) & kBlockable) == kBlockable;
}

bool just_came_to_our_stack(const ucontext_t& context) {
  return context.uc_stack.ss_size == ThreadState::kSignalStackSize &&
         !is_on_stack(context.uc_stack, cpu::stack_pointer(context));
}

// Enters the program's handler on the stack that the kernel would have chosen without gyre's.
[[noreturn]] void enter_handler(int signal, siginfo_t* info, ucontext_t* context,
                                const struct sigaction& action) {
  note_programs_signal(*context);
  cpu::SignalFrame frame(info, context);
  const uintptr_t sp = cpu::stack_pointer(*context);
  if (just_came_to_our_stack(*context) && !has_go_runtime) {
    const stack_t programs = interrupted_thread_state(*context)->own.programs_signal_stack;
    const auto bottom = reinterpret_cast<uintptr_t>(programs.ss_sp);
    if (is_on_stack(programs, sp)) {
      frame.move_below(sp - cpu::kRedZone, bottom);
    } else if ((action.sa_flags & SA_ONSTACK) != 0 && programs.ss_size != 0) {
      frame.move_below(bottom + programs.ss_size, bottom);
    } else {
      frame.move_below(sp - cpu::kRedZone, 0);
    }
  }
  SignalMask mask = mask_of(context->uc_sigmask) | mask_of(action.sa_mask) |
                    ((action.sa_flags & SA_NODEFER) != 0 ? 0 : signal_bit(signal));
  if (ThreadState* thread = thread_with_free_signal_stack(*context, frame.start())) {
    ++thread->own.mask.signals_handled;
    mask = virtualise_handlers_mask(thread->own.mask, mask_of(context->uc_sigmask), mask);
  }
  const bool may_set_mask =
      sandbox::allows(SYS_rt_sigprocmask, {SIG_SETMASK, sys::to_word(&mask), 0, sizeof mask});
  frame.enter(signal, reinterpret_cast<void*>(action.sa_sigaction), may_set_mask ? &mask : nullptr);
}

// The stub for the program's SA_ONSTACK handlers.
void on_programs_signal(int signal, siginfo_t* info, void* context) {
  const struct sigaction action = programs_actions[signal].load();
  if (!has_handler(action)) return;
  cpu::SignalFrame::complete_arguments(GYRE_THIS_FRAME(), info, context);
  if (!cpu::SignalFrame::made_for(GYRE_THIS_FRAME(), context))
    return action.sa_sigaction(signal, info, context);
  enter_handler(signal, info, static_cast<ucontext_t*>(context), action);
}

// A tick can come while gyre's handler runs, and its signal may be the other of the two.
SignalMask unnoticed_clock_signals(const ThreadState* thread) {
  SignalMask unnoticed = thread == nullptr ? 0 : thread->own.mask.blocked;
  for (const int signal : {kClockSignal, kSpareClockSignal}) {
    if (!has_handler(programs_actions[signal].load())) unnoticed |= signal_bit(signal);
  }
  return unnoticed & intercepted;
}

// Carries out the program's action for an intercepted signal. It is out of line to keep the stack frame of a
// plain sample small.
[[gnu::noinline]] void pass_to_program(int signal, siginfo_t* info, ucontext_t* context, bool from_kernel) {
  ThreadState* thread = is_vfork_child() ? nullptr : interrupted_thread_state(*context);
  const struct sigaction action = programs_actions[signal].load();
  const bool is_blocked =
      thread != nullptr && may_be_clock_signal(signal) &&
      !admit_programs_signal(*thread, *info, *context, has_handler(action), intercept_spare_signal);
  if (is_blocked || !has_handler(action)) {
    if (!from_kernel || has_go_runtime) return;
    // The sleep may have been rescued from an earlier signal just now.
    if (cpu::is_leaving_handler(*context) || cpu::is_about_to_restart_sleep(*context, sys::probe_page))
      return leave_handler_without_sigreturn(*context, true);
    resume_needlessly_interrupted_sleep(signal_bit(signal) | unnoticed_clock_signals(thread), *context,
                                        is_blocked);
    return;
  }
  if ((action.sa_flags & SA_RESETHAND) != 0) {
    struct sigaction reset = action;
    reset.sa_handler = SIG_DFL;
    programs_actions[signal].store(reset);
  }
  if (thread != nullptr) ++thread->own.mask.signals_handled;
  if (!from_kernel) return action.sa_sigaction(signal, info, context);
  enter_handler(signal, info, context, action);
}

void on_intercepted_signal(int signal, siginfo_t* info, void* raw_context) {
  auto* context = static_cast<ucontext_t*>(raw_context);
  // A handler that was installed without gyre's wrappers may chain to this one, with any arguments.
  if (info == nullptr || context == nullptr) return;
  const bool from_kernel = cpu::SignalFrame::made_for(GYRE_THIS_FRAME(), context);
  if (signal == info->si_signo && is_clock_signal(*info)) {
    const bool follows_another = cpu::is_leaving_handler(*context);
    // Not for Go: a goroutine's stack may have no room for the saved registers, and Go retries an interrupted
    // call itself.
    const bool restarts_sleep =
        from_kernel && !has_go_runtime &&
        (follows_another || cpu::is_about_to_restart_sleep(*context, sys::probe_page));
    const bool keeps_stack = just_came_to_our_stack(*context);
    const bool has_left_stack =
        context->uc_stack.ss_size != 0 && !is_on_stack(context->uc_stack, cpu::stack_pointer(*context));
    if (!follows_another) on_clock_signal(*info, *context);
    if (restarts_sleep) return leave_handler_without_sigreturn(*context, !keeps_stack);
    if (ThreadState* thread = from_kernel ? interrupted_thread_state(*context) : nullptr) {
      if (!has_go_runtime && thread->own.mask.wait == MaskedWait::kNone)
        resume_sleep_ahead_of(unnoticed_clock_signals(thread), *context);
      resume_interrupted_call(*thread, *info, *context, has_left_stack && !has_go_runtime);
    }
    // Go preempts a thread with SIGURG, which a pending clock signal swallows, and never sends it twice. A
    // spurious one is harmless to Go, and moves the clocks out of its way.
    if (has_go_runtime && signal == SIGURG && info->si_code == SI_TIMER) {
      info->si_code = SI_TKILL;
      pass_to_program(signal, info, context, from_kernel);
    }
    return;
  }
  on_control_signal(signal);
  pass_to_program(signal, info, context, from_kernel);
}

int install_own_handler(int signal, const struct sigaction& programs) {
  struct sigaction own {};
  own.sa_sigaction = on_intercepted_signal;
  // Clock signals interrupt no system call, so SA_RESTART follows what the program wants for its own signals.
  own.sa_flags =
      SA_SIGINFO | SA_ONSTACK | (has_handler(programs) ? programs.sa_flags & SA_RESTART : SA_RESTART);
  store_mask(own.sa_mask, kAllSignals);  // even glibc's signal for thread cancellation
  // __sigaction bypasses ThreadSanitizer, whose sigaction would delay the signals.
  return next::__sigaction(signal, &own, nullptr);
}

int change_intercepted_action(int signal, const struct sigaction* wanted, struct sigaction* previous) {
  const struct sigaction before = programs_actions[signal].load();
  if (wanted != nullptr) {
    if (install_own_handler(signal, *wanted) != 0) return -1;
    programs_actions[signal].store(*wanted);
  }
  if (previous != nullptr) *previous = before;
  return 0;
}

// Whether the program's seccomp filters allow sigaction. gyre calls libc's, which does not consult them as
// sys::call does.
bool may_change_action(int signal) {
  return sandbox::allows(SYS_rt_sigaction, {sys::to_word(signal), 0, 0, sizeof(SignalMask)});
}

void intercept(int signal) {
  struct sigaction programs {};
  if (next::sigaction(signal, nullptr, &programs) != 0 || programs.sa_sigaction == on_intercepted_signal)
    return;
  programs.sa_handler = without_stub(programs.sa_handler);
  if (programs.sa_sigaction != on_programs_signal) programs_actions[signal].store(programs);
  if (signal == SIGURG && is_like_go(programs)) has_go_runtime = true;
  if (install_own_handler(signal, programs) == 0) intercepted |= signal_bit(signal);
}

// Go installs its handlers before it starts any thread, and threads inherit their creator's clock signal.
void make_way_for_go() {
  if (has_go_runtime.exchange(true) || this_thread == nullptr || this_thread->own.mask.uses_spare_signal)
    return;
  SignalMask real = change_signal_mask(SIG_BLOCK, kAllSignals);
  move_clocks(*this_thread, real, intercept_spare_signal);
  change_signal_mask(SIG_SETMASK, real);
}

void install_own_handlers(SignalMask signals) {
  for (int signal = 1; signal < NSIG; ++signal) {
    if ((signals & intercepted & signal_bit(signal)) != 0)
      install_own_handler(signal, programs_actions[signal].load());
  }
}

// Makes the kernel really ignore each intercepted signal that the program ignores. Returns the signals that
// it has changed.
SignalMask ignore_as_program_does() {
  SignalMask changed = 0;
  for (int signal = 1; signal < NSIG; ++signal) {
    if (!is_intercepted(signal) || !may_change_action(signal)) continue;
    const struct sigaction programs = programs_actions[signal].load();
    struct sigaction real {};
    if (programs.sa_handler == SIG_IGN && next::__sigaction(signal, nullptr, &real) == 0 &&
        real.sa_sigaction == on_intercepted_signal && next::__sigaction(signal, &programs, nullptr) == 0) {
      changed |= signal_bit(signal);
    }
  }
  return changed;
}

// The threads that are inside a ScopedTrueSignalState. Dispositions belong to the whole process, so gyre's
// handlers are restored only when the last of them leaves.
struct {
  std::atomic<pid_t> lock;
  int threads;
  SignalMask ignored;
} spawning;

}  // namespace

bool is_intercepted(int signal) {
  return signal >= 1 && signal < NSIG && (intercepted & signal_bit(signal)) != 0;
}

bool intercept_spare_signal() {
  const buffer::Invitation& invitation = connection.invitation();
  if (!is_intercepted(kClockSignal) || invitation.start_signal == kSpareClockSignal ||
      invitation.stop_signal == kSpareClockSignal) {
    return false;
  }
  const ScopedActionChange change(kSpareClockSignal);
  if (!is_intercepted(kSpareClockSignal) && may_change_action(kSpareClockSignal))
    intercept(kSpareClockSignal);
  return is_intercepted(kSpareClockSignal);
}

ScopedActionChange::ScopedActionChange(int signal) {
  if (signal == kSpareClockSignal && intercepted != 0 && !is_intercepted(signal) && !is_vfork_child())
    lock_.emplace(spare_signal_lock);
}

bool program_handles(int signal) { return has_handler(programs_actions[signal].load()); }

bool program_ignores_intercepted_signal() {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (is_intercepted(signal) && programs_actions[signal].load().sa_handler == SIG_IGN) return true;
  }
  return false;
}

void forget_programs_handlers() {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (is_intercepted(signal) && program_handles(signal)) programs_actions[signal].store({});
  }
  install_own_handlers(kAllSignals);
}

int change_programs_action(int signal, const struct sigaction* wanted, struct sigaction* previous) {
  if (intercepted == 0 || signal < 1 || signal >= NSIG) return next::sigaction(signal, wanted, previous);
  const ScopedActionChange change(signal);
  const bool is_ours = wanted != nullptr && (wanted->sa_sigaction == on_programs_signal ||
                                             wanted->sa_sigaction == on_intercepted_signal);
  const bool needs_stub = wanted != nullptr && has_handler(*wanted) && (wanted->sa_flags & SA_ONSTACK) != 0;
  // A vfork child has its own dispositions, but shares `programs_actions` with its parent, so it must not
  // write there.
  const bool remembers = (is_intercepted(signal) || needs_stub) && !is_ours && !is_vfork_child();
  if (remembers && needs_stub && signal == SIGURG && is_like_go(*wanted)) make_way_for_go();
  if (remembers && is_intercepted(signal)) return change_intercepted_action(signal, wanted, previous);

  const struct sigaction before = programs_actions[signal].load();
  struct sigaction stub {};
  if (wanted != nullptr) {
    stub = *wanted;
    note_handlers_mask(signal, wanted->sa_mask);
    if (!is_ours && !remembers) stub.sa_handler = behind_stub(wanted->sa_handler);
  }
  if (remembers) {
    programs_actions[signal].store(*wanted);
    stub.sa_sigaction = on_programs_signal;
    // All signals are blocked until the frame has moved. Otherwise a second handler could run on gyre's
    // stack.
    store_mask(stub.sa_mask, kAllSignals);
  }
  if (next::sigaction(signal, wanted != nullptr ? &stub : nullptr, previous) != 0) return -1;
  if (previous != nullptr) previous->sa_handler = without_stub(previous->sa_handler);
  if (previous != nullptr && previous->sa_sigaction == on_programs_signal) {
    previous->sa_sigaction = before.sa_sigaction;
    previous->sa_mask = before.sa_mask;
  }
  if (previous != nullptr && previous->sa_sigaction == on_intercepted_signal) *previous = before;
  return 0;
}

void intercept_signals() {
  const bool is_first_time = intercepted == 0;
  const buffer::Invitation& invitation = connection.invitation();
  for (const int signal : {kClockSignal, int{invitation.start_signal}, int{invitation.stop_signal}}) {
    if (signal != 0) intercept(signal);
  }
  // Handlers that were installed before gyre was loaded need their stubs too.
  for (int signal = 1; is_first_time && signal < NSIG; ++signal) {
    struct sigaction programs {};
    if (!is_intercepted(signal) && next::sigaction(signal, nullptr, &programs) == 0 && has_handler(programs))
      change_programs_action(signal, &programs, nullptr);
  }
}

void give_up_clock_signal() {
  if (!is_intercepted(kClockSignal)) return;
  for (ThreadState* thread = first_thread_state(); thread != nullptr; thread = thread->next) {
    if (thread->tid > 0) delete_timer(*thread);
  }
  for (const int signal : {kClockSignal, kSpareClockSignal}) {
    if ((intercepted.fetch_and(~signal_bit(signal)) & signal_bit(signal)) == 0) continue;
    const struct sigaction programs = programs_actions[signal].load();
    if (may_change_action(signal)) {
      next::sigaction(signal, &programs, nullptr);
    } else {
      change_signal_mask(SIG_BLOCK, signal_bit(signal));
    }
  }
}

ScopedTrueSignalState::ScopedTrueSignalState() {
  if (const ThreadState* thread = this_thread; thread != nullptr && may_block_virtually(thread->own.mask)) {
    const SignalMask real = change_signal_mask(SIG_BLOCK, 0);
    blocked_ = virtual_blocks(thread->own.mask, real) & ~real;
    if (blocked_ != 0) change_signal_mask(SIG_BLOCK, blocked_);
  }
  if (!program_ignores_intercepted_signal()) return;
  if (is_vfork_child()) {
    ignored_ = ignore_as_program_does();
    return;
  }
  const ScopedBriefLock lock(spawning.lock);
  is_counted_ = true;
  ++spawning.threads;
  spawning.ignored |= ignore_as_program_does();
}

ScopedTrueSignalState::~ScopedTrueSignalState() {
  install_own_handlers(ignored_);
  if (is_counted_) {
    const ScopedBriefLock lock(spawning.lock);
    if (--spawning.threads == 0) install_own_handlers(std::exchange(spawning.ignored, 0));
  }
  if (blocked_ != 0) change_signal_mask(SIG_UNBLOCK, blocked_);
}

void ScopedTrueSignalState::after_fork() {
  spawning.ignored = 0;
  if (std::exchange(spawning.threads, 0) != 0) install_own_handlers(kAllSignals);
}

}  // namespace gyre::agent
