#include "profiler/agent/threads/signal_masks.h"

#include "profiler/agent/linking/next.h"
#include "profiler/agent/threads/thread_clocks.h"

namespace gyre::agent {
namespace {

// `candidates` are the signals whose block is to be remembered, if `wanted` has them.
void set_lasting_block(MaskView& view, SignalMask wanted, SignalMask candidates) {
  view.blocked_with_it = wanted & kBlockable & ~candidates;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  view.blocked = wanted & candidates;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  view.added_by_handler = 0;
}

SignalMask combine(int how, SignalMask current, SignalMask set) {
  return how == SIG_BLOCK ? current | set : how == SIG_UNBLOCK ? current & ~set : set;
}

// This uses libc and not sys::call. The call is the program's own, so the seccomp filters of other threads
// must not suppress it.
int change_real_mask(int how, const sigset_t* set, sigset_t* previous) {
  if (next::pthread_sigmask.exists()) return next::pthread_sigmask(how, set, previous);
  const int saved_errno = errno;
  return next::sigprocmask(how, set, previous) == 0 ? 0 : std::exchange(errno, saved_errno);
}

int set_real_mask(SignalMask mask) {
  sigset_t set{};
  store_mask(set, mask);
  return change_real_mask(SIG_SETMASK, &set, nullptr);
}

// For a caller in a handler, whose mask had the clock signal and is to keep it. The lasting block is left as
// it is, since it applies again after the return. The block becomes real if nothing else would show that
// return.
int set_handlers_mask(MaskView& view, SignalMask real, SignalMask wanted) {
  const SignalMask added = handlers_block(view, real) != 0 ? view.added_by_handler & wanted : 0;
  if (added != 0) view.added_by_handler = added;
  const SignalMask hidden = virtual_blocks(view, wanted) & view.clock_bit() & ~real;
  const int error = set_real_mask(wanted & ~hidden);
  view.added_by_handler = added;
  return error;
}

int set_lasting_mask(ThreadState& thread, SignalMask real, SignalMask wanted) {
  MaskView& view = thread.own.mask;
  const bool was_deferring = std::exchange(view.defers_programs_signal, false);
  SignalMask candidates = lasting_blocks(view, real);
  // A signal of the program's can move the clocks at any moment, and then the mask has to be set again.
  for (SignalMask clock = 0; clock != view.clock_bit();) {
    clock = view.clock_bit();
    candidates |= clock;
    set_lasting_block(view, wanted, candidates);
    if (const int error = set_real_mask(wanted & ~clock); error != 0) return error;
  }
  if (was_deferring) follow_recording_state(thread);
  return 0;
}

}  // namespace

SignalMask lasting_blocks(const MaskView& view, SignalMask real) {
  return (view.blocked_with_it & ~real) == 0 ? view.blocked : 0;
}

SignalMask handlers_block(const MaskView& view, SignalMask real) {
  return view.added_by_handler != 0 && (view.added_by_handler & ~real) == 0 ? view.clock_bit() : 0;
}

SignalMask virtual_blocks(const MaskView& view, SignalMask real) {
  return lasting_blocks(view, real) | handlers_block(view, real);
}

bool may_block_virtually(const MaskView& view) {
  return (view.blocked | view.added_by_handler) != 0 &&
         (view.does_not_apply_to == 0 || view.does_not_apply_to != sys::thread_id());
}

void virtualise_mask(ThreadState& thread) {
  const SignalMask real = change_signal_mask(SIG_BLOCK, 0);
  if (virtualise_mask(thread, real) != real) change_signal_mask(SIG_UNBLOCK, thread.own.mask.clock_bit());
}

SignalMask virtualise_mask(ThreadState& thread, SignalMask mask) {
  MaskView& view = thread.own.mask;
  const SignalMask clock = view.clock_bit();
  const SignalMask lasting = lasting_blocks(view, mask);
  if (((mask | (handlers_block(view, mask) & ~lasting)) & clock) != 0)
    set_lasting_block(view, mask | lasting | clock, lasting | clock);
  view.added_by_handler = 0;
  return mask & ~clock;
}

SignalMask virtualise_handlers_mask(MaskView& view, SignalMask interrupted, SignalMask mask) {
  const SignalMask clock = view.clock_bit();
  const bool is_nested = handlers_block(view, interrupted) != 0;
  if (!is_nested) view.added_by_handler = 0;
  if ((mask & ~interrupted & clock) == 0 || view.defers_programs_signal) return mask;
  if (is_nested) return handlers_block(view, mask) != 0 ? mask & ~clock : mask;
  // If the return restores a block that a wait has lifted, the handler's block stands in for that until the
  // wait's wrapper is done. So there it is tied to signals that stay blocked.
  const SignalMask others = mask & kBlockable & ~clock;
  const bool outlasts_handler = view.wait == MaskedWait::kFromBlocked && (others & interrupted) != 0;
  view.added_by_handler = others & (outlasts_handler ? interrupted : ~interrupted);
  return view.added_by_handler != 0 ? mask & ~clock : mask;
}

int change_programs_mask(int how, const sigset_t* set, sigset_t* previous) {
  const bool names_clock_signal = set != nullptr && (mask_of(*set) & kClockBits) != 0;
  const bool is_valid = set == nullptr || how == SIG_BLOCK || how == SIG_UNBLOCK || how == SIG_SETMASK;
  ThreadState* thread = this_thread;
  if (thread == nullptr || !is_valid ||
      (!names_clock_signal && (thread->own.mask.blocked | thread->own.mask.added_by_handler) == 0)) {
    return change_real_mask(how, set, previous);
  }
  MaskView& view = thread->own.mask;
  const SignalMask clock = view.clock_bit();
  sigset_t real_set{};
  if (const int error = change_real_mask(SIG_BLOCK, nullptr, &real_set); error != 0) return error;
  const SignalMask real = mask_of(real_set);
  const SignalMask seen = real | (may_block_virtually(view) ? virtual_blocks(view, real) : 0);
  if (set != nullptr) {
    const SignalMask wanted = combine(how, seen, mask_of(*set));
    const bool is_owner = own_thread_state() == thread;
    view.does_not_apply_to = is_owner ? 0 : sys::thread_id();
    // A real block that gyre did not make is most likely the kernel's, on entry to a handler. But if the
    // signal that the clocks have left is open again, a mask from before they moved has come back.
    const bool is_old_mask = lasting_blocks(view, real) == kClockBits && (real & kClockBits) == clock;
    const bool is_kernels =
        (real & clock) != 0 && !view.defers_programs_signal && !is_old_mask && clock == view.clock_bit();
    const bool is_handlers = (wanted & clock) != 0 && (is_kernels || handlers_block(view, real) != 0);
    const int error = !is_owner     ? set_real_mask(wanted)
                      : is_handlers ? set_handlers_mask(view, real, wanted)
                                    : set_lasting_mask(*thread, real, wanted);
    if (error != 0) return error;
  }
  if (previous != nullptr) store_mask(*previous, seen);
  return 0;
}

ScopedTemporaryMask::ScopedTemporaryMask(const sigset_t& mask) {
  if (this_thread == nullptr) return;
  view_ = &this_thread->own.mask;
  const bool is_blocked = (view_->blocked & view_->clock_bit()) != 0;
  outer_wait_ = std::exchange(view_->wait, is_blocked ? MaskedWait::kFromBlocked : MaskedWait::kFromOpen);
  lifted_ = view_->blocked & ~mask_of(mask);
  view_->blocked &= ~lifted_;
  added_by_handler_ = view_->added_by_handler;
  if ((mask_of(mask) & view_->clock_bit()) == 0) view_->added_by_handler = 0;
}

ScopedTemporaryMask::~ScopedTemporaryMask() {
  if (view_ == nullptr) return;
  view_->blocked |= lifted_;
  view_->added_by_handler = added_by_handler_;
  view_->wait = outer_wait_;
}

}  // namespace gyre::agent
