#include "profiler/agent/threads/signal_masks.h"

#include "platform/signal_safe/clock.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/linking/next.h"
#include "profiler/agent/threads/thread_clocks.h"

namespace gyre::agent {
namespace {

std::atomic<unsigned> requeue_count;
std::atomic<unsigned> waits_ended;  // counts returns from sigwait and the like, which may take a SIGURG

MaskView own_view() { return this_thread != nullptr ? this_thread->own.mask : MaskView{}; }

void set_virtual_block(MaskView& view, SignalMask wanted) {
  view.blocked_with_it = wanted & kBlockable & ~kClockBit;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  view.blocks_clock_signal = (wanted & kClockBit) != 0;
}

SignalMask combine(int how, SignalMask current, SignalMask set) {
  return how == SIG_BLOCK ? current | set : how == SIG_UNBLOCK ? current & ~set : set;
}

// Discards pending clock signals. If it meets a SIGURG for the program, it stops, puts that in `programs`,
// and returns true.
bool discard_clock_signals(siginfo_t& programs) {
  const timespec no_wait{};
  while (sys::call(SYS_rt_sigtimedwait, &kClockBit, &programs, &no_wait, sizeof kClockBit) == kClockSignal) {
    if (!is_clock_signal(programs)) return true;
  }
  return false;
}

void queue_again(const ThreadState& thread, const siginfo_t& info) {
  // Sends the signal again with its original siginfo, which the kernel allows a thread to do only to its own
  // id. rt_sigqueueinfo then delivers it to the whole process.
  if (info.si_code == SI_TKILL) {
    sys::call(SYS_rt_tgsigqueueinfo, connection.pid, thread.tid.load(), kClockSignal, &info);
  } else {
    sys::call(SYS_rt_sigqueueinfo, thread.tid.load(), kClockSignal, &info);
  }
}

// The perf clock belongs to the collector, so this waits for its answer. The thread then has only its timer,
// until it joins another collector or forks.
void drop_perf_clock(ThreadState& thread) {
  if (std::exchange(thread.own.perf_dropped, true)) return;
  request({.kind = buffer::EventKind::kDropPerf, .tid = static_cast<uint32_t>(thread.tid)},
          [](int64_t waited) { return waited < 200 * clock::kMillisecond; });
}

// Whether a process-directed SIGURG will be taken and queued again by yet another thread. That is so if all
// threads block it, and at least one does so only virtually.
bool is_still_being_requeued() {
  bool some_thread_is_open = false;
  for (const ThreadState* thread = first_thread_state(); thread != nullptr; thread = thread->next) {
    if (thread->tid <= 0) continue;
    if (!thread->own.mask.blocks_clock_signal && !thread->own.mask.defers_programs_signal) return false;
    some_thread_is_open |= !thread->own.mask.defers_programs_signal;
  }
  return some_thread_is_open;
}

// Waits up to 50 ms for all threads to really block the signal. While another thread's handler has taken it,
// it is not pending, and a signalfd that was just reported ready would have nothing to read.
void wait_until_all_defer() {
  constexpr int kMostNaps = 500;
  const timespec nap = clock::to_timespec(100 * clock::kMicrosecond);
  const unsigned waits_before = waits_ended;
  for (int naps = 0; naps < kMostNaps && is_still_being_requeued() && waits_ended == waits_before; ++naps) {
    sys::call(SYS_nanosleep, &nap, nullptr);
  }
}

}  // namespace

bool blocks_clock_signal(const MaskView& view, SignalMask real) {
  // siglongjmp, the return from a handler and raw system calls change the mask without passing a wrapper. If
  // they have unblocked any signal that was blocked together with the clock signal, the virtual block is
  // taken to have ended too.
  return view.blocks_clock_signal && (view.blocked_with_it & ~real) == 0;
}

bool is_virtually_blocked_for_caller(const MaskView& view) {
  return view.blocks_clock_signal &&
         (view.does_not_apply_to == 0 || view.does_not_apply_to != sys::thread_id());
}

void virtualise_mask(ThreadState& thread) {
  const SignalMask real = change_signal_mask(SIG_BLOCK, 0);
  if (virtualise_mask(thread, real) != real) change_signal_mask(SIG_UNBLOCK, kClockBit);
}

SignalMask virtualise_mask(ThreadState& thread, SignalMask mask) {
  if ((mask & kClockBit) != 0) set_virtual_block(thread.own.mask, mask);
  return mask & ~kClockBit;
}

bool drop_pending_clock_signals(const ThreadState& thread) {
  siginfo_t programs{};
  const bool is_pending = discard_clock_signals(programs);
  if (is_pending) queue_again(thread, programs);
  return is_pending;
}

void leave_no_clock_signal_at_exec() {
  ThreadState* thread = own_thread_state();
  if (thread == nullptr || (change_signal_mask(SIG_BLOCK, 0) & kClockBit) == 0) return;
  if (is_recording()) drop_perf_clock(*thread);
  drop_pending_clock_signals(*thread);
}

int change_programs_mask(int how, const sigset_t* set, sigset_t* previous) {
  const bool names_clock_signal = set != nullptr && (mask_of(*set) & kClockBit) != 0;
  const bool is_valid = set == nullptr || how == SIG_BLOCK || how == SIG_UNBLOCK || how == SIG_SETMASK;
  ThreadState* thread = this_thread;
  if (thread == nullptr || !is_valid || (!names_clock_signal && !thread->own.mask.blocks_clock_signal)) {
    return next::pthread_sigmask(how, set, previous);
  }
  MaskView& view = thread->own.mask;
  // This uses libc and not sys::call. The call is the program's own, so the seccomp filters of other threads
  // must not suppress it.
  sigset_t real_set{};
  if (const int error = next::pthread_sigmask(SIG_BLOCK, nullptr, &real_set); error != 0) return error;
  const SignalMask real = mask_of(real_set);
  const SignalMask seen =
      real | (is_virtually_blocked_for_caller(view) && blocks_clock_signal(view, real) ? kClockBit : 0);
  if (set != nullptr) {
    sigset_t wanted = *set;
    store_mask(wanted, combine(how, seen, mask_of(*set)));
    // A real block that gyre did not make, such as the kernel's on entry to a handler, stays real.
    const bool stays_real = (real & mask_of(wanted) & kClockBit) != 0 && !view.defers_programs_signal;
    const bool is_owner = own_thread_state() == thread;
    view.does_not_apply_to = is_owner ? 0 : sys::thread_id();
    const bool is_ours = is_owner && !stays_real;
    const bool was_deferring = is_ours && std::exchange(view.defers_programs_signal, false);
    if (is_ours) {
      set_virtual_block(view, mask_of(wanted));
      store_mask(wanted, mask_of(wanted) & ~kClockBit);
    }
    if (const int error = next::pthread_sigmask(SIG_SETMASK, &wanted, nullptr); error != 0) return error;
    if (was_deferring) follow_recording_state(*thread);
  }
  if (previous != nullptr) store_mask(*previous, seen);
  return 0;
}

void defer_programs_signal(ThreadState& thread, siginfo_t& info, ucontext_t& context) {
  // A process-directed signal is queued again at once, since another thread may be waiting for it.
  const bool is_for_thread = info.si_code == SI_TKILL;
  if (!is_for_thread) {
    ++requeue_count;
    queue_again(thread, info);
  }
  // The clocks are stopped. Once the signal is really blocked, theirs would stay pending too, and the program
  // could read them from a signalfd.
  pause_timer(thread);
  drop_perf_clock(thread);
  drop_pending_clock_signals(thread);
  thread.own.mask.defers_programs_signal = true;
  store_mask(context.uc_sigmask, mask_of(context.uc_sigmask) | kClockBit);
  is_for_thread ? queue_again(thread, info) : wait_until_all_defer();
}

void stop_deferring_programs_signal() {
  ++waits_ended;
  if (this_thread == nullptr || !this_thread->own.mask.defers_programs_signal) return;
  const sigset_t nothing{};
  change_programs_mask(SIG_BLOCK, &nothing, nullptr);
}

FalseWakeupCheck::FalseWakeupCheck()
    : requeue_count_(requeue_count.load(std::memory_order_relaxed)), before_(own_view()) {}

bool FalseWakeupCheck::explains(int result) const {
  if (result >= 0 || errno != EINTR) return false;
  const MaskView after = own_view();
  return after.signals_handled == before_.signals_handled &&
         (requeue_count != requeue_count_ || after.false_wakeups != before_.false_wakeups);
}

ScopedTemporaryMask::ScopedTemporaryMask(const sigset_t* mask) {
  ThreadState* thread = this_thread;
  if (mask == nullptr || thread == nullptr || (mask_of(*mask) & kClockBit) != 0) return;
  lifted_ = std::exchange(thread->own.mask.blocks_clock_signal, false) ? thread : nullptr;
}

ScopedTemporaryMask::~ScopedTemporaryMask() {
  if (lifted_ == nullptr) return;
  lifted_->own.mask.blocks_clock_signal = true;
  stop_deferring_programs_signal();
}

}  // namespace gyre::agent
