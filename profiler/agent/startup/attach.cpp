// The functions that `gyre record -p` calls on a borrowed thread of the process. profiler/buffer/arrival.h
// describes them.
#include <algorithm>
#include <climits>

#include "platform/signal_safe/clock.h"
#include "profiler/agent/api/api.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/linking/module_walk.h"
#include "profiler/agent/linking/next.h"
#include "profiler/agent/processes/sandboxing.h"
#include "profiler/agent/sampling/stack_capture.h"
#include "profiler/agent/signals/signal_actions.h"
#include "profiler/agent/startup/late_loading.h"
#include "profiler/agent/startup/startup.h"
#include "profiler/agent/threads/shared_signal.h"
#include "profiler/agent/threads/signal_masks.h"
#include "profiler/agent/threads/thread_clocks.h"
#include "profiler/agent/threads/threads.h"
#include "profiler/buffer/arrival.h"

namespace gyre::agent {
namespace {

using buffer::Arrival;
using buffer::ArrivingThread;

RebindingProgress wrapping;

// Rebinds for about 3 ms at a time, since the borrowed thread cannot run the program meanwhile.
Arrival::Result install_some_wrappers() {
  const int64_t end = clock::thread_cpu_time() + 3 * clock::kMillisecond;
  return !is_behind_libc() || rebind_until(end, wrappers(), wrapping) ? Arrival::kJoined
                                                                      : Arrival::kJoinedInPart;
}

// Registers threads for about a millisecond. Each costs a mapping and a timer, and the borrowed thread cannot
// run the program meanwhile.
void register_some(std::span<ArrivingThread> threads) {
  has_registered_threads = true;
  if (is_any_thread_starting()) return;
  const int64_t end = clock::now() + clock::kMillisecond;
  for (ArrivingThread& thread : threads) {
    if (thread.status != ArrivingThread::kByProxy) continue;
    register_thread(thread.own_id);
    thread.status = ArrivingThread::kDone;
    if (clock::now() > end) return;
  }
}

// Prepares a borrowed thread to resume the program, and adjusts the `mask` that it will resume with. It may
// be returning into a system call, which a pending clock signal would interrupt, so its timer is restarted
// with a delay.
void prepare_return(ThreadState& thread, SignalMask& mask, bool has_joined) {
  pause_timer(thread);
  const bool programs_signal_waits = drop_pending_clock_signals(thread);
  if (!has_joined) return;
  set_up_outside_handler(thread, sys::to_word(&mask));
  if ((mask & signal_bit(32)) == 0) {
    MaskView& view = thread.own.mask;
    const SignalMask blocked_clock = mask & view.clock_bit();
    // The thread may be in a sigsuspend or ppoll that began before the wrappers were installed, and will
    // unblock the signal without gyre seeing it. So a signal that has a handler stays really blocked.
    const bool may_open_unseen = (blocked_clock & ~view.blocked) != 0 && program_handles(view.clock_signal());
    const SignalMask opened = may_open_unseen ? mask : virtualise_mask(thread, mask);
    if (blocked_clock == 0 || !(may_open_unseen || programs_signal_waits || view.defers_programs_signal)) {
      mask = opened;
    } else if (!move_clocks(thread, mask, intercept_spare_signal)) {
      view.defers_programs_signal = true;
    }
    if (view.defers_programs_signal) return;
  }
  resume_timer(thread, clock::kMillisecond);
}

// Sets the path that the loader reports for this library. It was loaded from a temporary copy, whose path is
// of no use to debuggers or to the collector.
void rename_library(const char* name) {
  static char kept[PATH_MAX];
  std::copy_n(name, strnlen(name, sizeof kept - 1), kept);
  own_module().record->l_name = kept;
}

template <class T>
std::span<T> array_at(uint64_t address, uint64_t count) {
  return {reinterpret_cast<T*>(address), count};
}

void apply_attach_settings(const Arrival& arrival) {
  if (arrival.library_name != 0) rename_library(reinterpret_cast<const char*>(arrival.library_name));
  // The filters are copied only if none is known yet. After an earlier attach, the wrappers have seen any new
  // ones.
  if (!sandbox::active) {
    for (const sock_fprog& filter : array_at<const sock_fprog>(arrival.filters, arrival.filter_count))
      SandboxEntry{&filter};
  }
}

void register_other_threads(const ThreadState* own, std::span<ArrivingThread> threads) {
  for (ThreadState* thread = first_thread_state(); thread != nullptr; thread = thread->next) {
    const pid_t tid = thread->tid;
    const auto listed = std::ranges::lower_bound(threads, tid, {}, &ArrivingThread::own_id);
    if (listed != threads.end() && listed->own_id == tid) {
      listed->status = thread == own ? ArrivingThread::kDone : ArrivingThread::kByProxy;
    } else if (tid > 0 && !reclaim_if_ended(*thread)) {
      reregister_thread(*thread);
    }
  }
  register_some(threads);
}

// Registers the calling thread with its timer paused. Its signals are blocked now, and a pending clock signal
// would swallow one of the same number that is meant for the program.
ThreadState* register_self() {
  ThreadState* own = register_thread(sys::thread_id()) ? own_thread_state() : nullptr;
  if (own != nullptr) pause_timer(*own);
  return own;
}

void meet_all_modules() {
  if (connection.invitation().runtimes == 0) return;
  visit_modules([](const LoadedImage& image) {
    if (image.bias() != 0) meet_module_at(image.bias());
    return false;
  });
}

}  // namespace

GYRE_EXPORT Arrival::Result gyre_arrive(const Arrival* arrival, SignalMask* mask) {
  if (arrival->invitation.version != buffer::Invitation::kVersion) return Arrival::kOtherVersion;
  apply_attach_settings(*arrival);
  // The thread is registered first. Otherwise `join` would set it up from its present signal mask, which is
  // the attacher's and not the program's.
  ThreadState* own = register_self();
  const bool has_joined = own != nullptr && join(arrival->invitation);
  Arrival::Result result = Arrival::kCannotConnect;
  if (has_joined) {
    pause_timer(*own);
    bind_api();
    meet_all_modules();
    register_other_threads(own, array_at<ArrivingThread>(arrival->threads, arrival->thread_count));
    wrapping = {};
    result = install_some_wrappers();
  }
  if (own != nullptr) prepare_return(*own, *mask, has_joined);
  return result;
}

GYRE_EXPORT Arrival::Result gyre_catch_up(SignalMask* mask) {
  ThreadState* own = own_thread_state();
  const Arrival::Result result = install_some_wrappers();
  if (own != nullptr && own->own.timer >= 0) prepare_return(*own, *mask, true);
  return result;
}

GYRE_EXPORT int gyre_settle(SignalMask* mask, ArrivingThread* threads, size_t count) {
  // A thread that was created through gyre's pthread_create sets itself up. If this may be one that has not
  // finished doing so, the caller must try again later.
  ThreadState* own = own_thread_state();
  if (own == nullptr ? is_any_thread_starting() : own->own.timer < 0) return EAGAIN;
  if (own == nullptr) own = register_self();
  register_some({threads, count});
  if (own != nullptr) prepare_return(*own, *mask, true);
  return 0;
}

}  // namespace gyre::agent
