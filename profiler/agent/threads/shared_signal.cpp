#include "profiler/agent/threads/shared_signal.h"

#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/restarted_sleep.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/threads/signal_masks.h"
#include "profiler/agent/threads/thread_clocks.h"

namespace gyre::agent {
namespace {

std::atomic<unsigned> requeue_count;
std::atomic<unsigned>
    signals_taken;  // counts the handlers and the waits that may have taken a requeued signal

MaskView own_view() { return this_thread != nullptr ? this_thread->own.mask : MaskView{}; }

void queue_again(const ThreadState& thread, const siginfo_t& info) {
  // Sends the signal again with its original siginfo, which the kernel allows a thread to do only to its own
  // id. rt_sigqueueinfo then delivers it to the whole process.
  if (info.si_code == SI_TKILL) {
    sys::call(SYS_rt_tgsigqueueinfo, connection.pid, thread.tid.load(), info.si_signo, &info);
  } else {
    sys::call(SYS_rt_sigqueueinfo, thread.tid.load(), info.si_signo, &info);
  }
}

// Whether a process-directed signal will be taken and queued again by yet another thread. That is so if all
// threads block it, and at least one does so only virtually.
bool is_still_being_requeued(const ThreadState& self, int signal) {
  bool some_thread_is_open = false;
  for (const ThreadState* thread = first_thread_state(); thread != nullptr; thread = thread->next) {
    const MaskView& view = thread->own.mask;
    if (thread->tid <= 0 || thread == &self || view.defers_programs_signal) continue;
    if (((view.blocked | view.blocked_with_it) & signal_bit(signal)) == 0) return false;
    some_thread_is_open |= view.clock_signal() == signal;
  }
  return some_thread_is_open;
}

// Waits up to 50 ms for all threads to really block the signal. While another thread's handler has taken it,
// it is not pending, and a signalfd that was just reported ready would have nothing to read.
void wait_until_all_block(const ThreadState& self, int signal, unsigned taken_before) {
  constexpr int kMostNaps = 500;
  for (int naps = 0;
       naps < kMostNaps && is_still_being_requeued(self, signal) && signals_taken == taken_before; ++naps) {
    nap_in_handler(100 * clock::kMicrosecond);
  }
}

// Whether a thread with the mask `real` can have `bit` open for its clocks. A block of it can become virtual
// only if the program is known to have made it by a call: a handler's would outlast the handler.
bool can_open(const MaskView& view, SignalMask real, SignalMask bit) {
  SignalMask pending = 0;
  const bool is_lasting =
      lasting_blocks(view, real) != 0 && ((view.blocked | view.blocked_with_it) & bit) != 0;
  return ((real & bit) == 0 || is_lasting) && handlers_block(view, real) == 0 &&
         sys::call(SYS_rt_sigpending, &pending, sizeof pending) == 0 && (pending & bit) == 0;
}

void open_for_clocks(MaskView& view, SignalMask& real, SignalMask bit) {
  view.blocked |= real & bit;
  view.blocked_with_it &= ~(real & bit);
  view.added_by_handler = 0;
  real &= ~bit;
}

// Once the signal is really blocked, the clocks' would stay pending too, and the program could read them from
// a signalfd.
void pause_clocks(ThreadState& thread) {
  pause_timer(thread);
  drop_perf_clock(thread);
  drop_pending_clock_signals(thread);
  thread.own.mask.defers_programs_signal = true;
}

void keep_pending(ThreadState& thread, const siginfo_t& info, SignalMask& real, InterceptBoth intercept) {
  MaskView& view = thread.own.mask;
  const unsigned taken_before = signals_taken;
  // A process-directed signal is queued again at once, since another thread may be waiting for it. One for
  // this thread is queued last, since a pending tick would swallow it.
  const bool is_for_thread = info.si_code == SI_TKILL;
  const bool is_in_handler = handlers_block(view, real) != 0;
  if (!is_for_thread) {
    ++requeue_count;
    queue_again(thread, info);
  }
  if (info.si_signo != view.clock_signal()) {
    // A mask from before the clocks moved has come back, and it may also block their present signal.
    if (!view.defers_programs_signal && can_open(view, real, view.clock_bit()))
      open_for_clocks(view, real, view.clock_bit());
  } else if (is_in_handler) {
    // The return from the handler opens the signal again, but only one for this thread is sure to come back
    // then and restart the clocks. A wait's wrapper restarts them itself.
    if (is_for_thread || view.wait != MaskedWait::kNone) pause_clocks(thread);
  } else if (!move_clocks(thread, real, intercept)) {
    pause_clocks(thread);
  }
  real |= signal_bit(info.si_signo);
  if (is_for_thread) {
    queue_again(thread, info);
  } else if (!is_in_handler) {
    wait_until_all_block(thread, info.si_signo, taken_before);
  }
}

}  // namespace

bool move_clocks(ThreadState& thread, SignalMask& real, InterceptBoth intercept) {
  MaskView& view = thread.own.mask;
  const SignalMask other = kClockBits & ~view.clock_bit();
  if (thread.own.timer < 0 || recording_state() == buffer::RecordingState::kEnded ||
      !can_open(view, real, other) || !intercept() || !move_timer(thread)) {
    return false;
  }
  drop_perf_clock(thread);
  drop_pending_clock_signals(thread);
  open_for_clocks(view, real, other);
  view.uses_spare_signal = !view.uses_spare_signal;
  if (std::exchange(view.defers_programs_signal, false)) resume_timer(thread, clock::kMillisecond);
  return true;
}

bool admit_programs_signal(ThreadState& thread, const siginfo_t& info, ucontext_t& context, bool is_handled,
                           InterceptBoth intercept) {
  MaskView& view = thread.own.mask;
  SignalMask real = mask_of(context.uc_sigmask);
  if (view.defers_programs_signal && (real & view.clock_bit()) == 0) {
    view.defers_programs_signal = false;
    set_timer_for(thread, recording_state());
  }
  const bool is_blocked = (virtual_blocks(view, real) & signal_bit(info.si_signo)) != 0;
  if (is_blocked) {
    keep_pending(thread, info, real, intercept);
  } else {
    ++signals_taken;
    if (is_handled && info.si_signo == view.clock_signal()) move_clocks(thread, real, intercept);
  }
  store_mask(context.uc_sigmask, real);
  return !is_blocked;
}

void stop_deferring_programs_signal() {
  ++signals_taken;
  if (this_thread == nullptr || !this_thread->own.mask.defers_programs_signal) return;
  const sigset_t nothing{};
  change_programs_mask(SIG_BLOCK, &nothing, nullptr);
}

bool drop_pending_clock_signals(const ThreadState& thread) {
  const SignalMask clock = thread.own.mask.clock_bit();
  const timespec no_wait{};
  siginfo_t taken{};
  while (sys::call(SYS_rt_sigtimedwait, &clock, &taken, &no_wait, sizeof clock) > 0) {
    if (is_clock_signal(taken)) continue;
    queue_again(thread, taken);
    return true;
  }
  return false;
}

void leave_no_clock_signal_at_exec() {
  ThreadState* thread = own_thread_state();
  if (thread == nullptr) return;
  const bool is_blocked = (change_signal_mask(SIG_BLOCK, 0) & thread->own.mask.clock_bit()) != 0;
  // Before Linux 5.13 a perf clock outlives the exec for a moment, and many programs act on SIGWINCH.
  if (is_recording() && (is_blocked || thread->own.mask.uses_spare_signal)) drop_perf_clock(*thread);
  if (is_blocked) drop_pending_clock_signals(*thread);
}

FalseWakeupCheck::FalseWakeupCheck()
    : requeue_count_(requeue_count.load(std::memory_order_relaxed)), before_(own_view()) {}

bool FalseWakeupCheck::explains(int result) const {
  if (result >= 0 || errno != EINTR) return false;
  const MaskView after = own_view();
  return after.signals_handled == before_.signals_handled &&
         (requeue_count != requeue_count_ || after.false_wakeups != before_.false_wakeups);
}

}  // namespace gyre::agent
