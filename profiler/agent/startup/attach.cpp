// The functions that `gyre record -p` calls in the process. profiler/buffer/arrival.h describes the protocol.
#include <algorithm>
#include <climits>

#include "platform/signal_safe/clock.h"
#include "platform/unwind/libunwind.h"
#include "profiler/agent/api/api.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/linking/module_walk.h"
#include "profiler/agent/linking/next.h"
#include "profiler/agent/processes/sandboxing.h"
#include "profiler/agent/signals/signal_actions.h"
#include "profiler/agent/startup/late_loading.h"
#include "profiler/agent/startup/startup.h"
#include "profiler/agent/threads/signal_masks.h"
#include "profiler/agent/threads/thread_clocks.h"
#include "profiler/agent/threads/threads.h"
#include "profiler/buffer/arrival.h"

namespace gyre::agent {
namespace {

using buffer::Arrival;
using buffer::ArrivingThread;

RebindingProgress wrapping;

// The calling thread is kept from its work meanwhile.
Arrival::Result put_some_wrappers_in_force() {
  const int64_t end = clock::thread_cpu_time() + 3 * clock::kMillisecond;
  return !is_behind_libc() || rebind_until(end, wrappers(), wrapping) ? Arrival::kJoined
                                                                      : Arrival::kJoinedInPart;
}

// Each costs a mapping and a timer, and the calling thread is kept from its work meanwhile.
void adopt_some(std::span<ArrivingThread> threads) {
  has_adopted = true;
  if (is_any_thread_starting()) return;
  const int64_t end = clock::now() + clock::kMillisecond;
  for (ArrivingThread& thread : threads) {
    if (thread.status != ArrivingThread::kToAdopt) continue;
    adopt_thread(thread.own_id);
    thread.status = ArrivingThread::kDone;
    if (clock::now() > end) return;
  }
}

// The thread may be going back into a system call, which a clock signal would make fail.
void prepare_return(ThreadState& thread, SignalMask& mask, bool has_joined) {
  pause_timer(thread);
  const bool programs_signal_waits = drop_pending_clock_signals(thread);
  if (!has_joined) return;
  settle_here(thread, sys::to_word(&mask));
  if ((mask & signal_bit(32)) == 0) {
    // It may be in a call such as sigsuspend that began unwrapped, and opens the signal without gyre's
    // knowing.
    if ((mask & kClockBit) != 0 && !thread.own.mask.blocks_clock_signal && program_handles(kClockSignal)) {
      thread.own.mask.holds_programs_signal = true;
      return;
    }
    if ((mask & kClockBit) != 0 && programs_signal_waits) thread.own.mask.holds_programs_signal = true;
    const SignalMask opened = take_over_mask(thread, mask);
    if (thread.own.mask.holds_programs_signal) return;
    mask = opened;
  }
  resume_timer(thread, clock::kMillisecond);
}

// Debuggers and the collector know a module by this name, and that of a copy is of no use to them.
void rename_library(const char* name) {
  static char kept[PATH_MAX];
  std::copy_n(name, strnlen(name, sizeof kept - 1), kept);
  object_at(_DYNAMIC).dlfo_link_map->l_name = kept;
}

template <class T>
std::span<T> array_at(uint64_t address, uint64_t count) {
  return {reinterpret_cast<T*>(address), count};
}

void take_in(const Arrival& arrival) {
  if (arrival.library_name != 0) rename_library(reinterpret_cast<const char*>(arrival.library_name));
  // Once the library is there, it sees new filters for itself.
  if (!sandbox::active) {
    for (const sock_fprog& filter : array_at<const sock_fprog>(arrival.filters, arrival.filter_count))
      SandboxEntry{&filter};
  }
  if (arrival.libunwind_path != 0)
    LibunwindFrame::load(reinterpret_cast<const char*>(arrival.libunwind_path));
}

void arm_other_threads(const ThreadState* own, std::span<ArrivingThread> threads) {
  for (ThreadState* thread = first_thread_state(); thread != nullptr; thread = thread->next) {
    const pid_t tid = thread->tid;
    const auto listed = std::ranges::lower_bound(threads, tid, {}, &ArrivingThread::own_id);
    if (listed != threads.end() && listed->own_id == tid) {
      listed->status = thread == own ? ArrivingThread::kDone : ArrivingThread::kToAdopt;
    } else if (tid > 0 && !reclaim_if_ended(*thread)) {
      rearm_thread(*thread);
    }
  }
  adopt_some(threads);
}

// With its timer off: one of the program's SIGURGs would merge with a clock signal that is pending.
ThreadState* adopt_self() {
  ThreadState* own = adopt_thread(sys::thread_id()) ? own_thread_state() : nullptr;
  if (own != nullptr) pause_timer(*own);
  return own;
}

}  // namespace

GYRE_EXPORT Arrival::Result gyre_arrive(const Arrival* arrival, SignalMask* mask) {
  if (arrival->invitation.version != buffer::Invitation::kVersion) return Arrival::kOtherVersion;
  take_in(*arrival);
  // With a state in place, joining leaves this thread's mask alone, which is not the program's now.
  ThreadState* own = adopt_self();
  const bool has_joined = own != nullptr && join(arrival->invitation);
  Arrival::Result result = Arrival::kCannotConnect;
  if (has_joined) {
    pause_timer(*own);
    bind_api();
    arm_other_threads(own, array_at<ArrivingThread>(arrival->threads, arrival->thread_count));
    wrapping = {};
    result = put_some_wrappers_in_force();
  }
  if (own != nullptr) prepare_return(*own, *mask, has_joined);
  return result;
}

GYRE_EXPORT Arrival::Result gyre_catch_up(SignalMask* mask) {
  ThreadState* own = own_thread_state();
  const Arrival::Result result = put_some_wrappers_in_force();
  if (own != nullptr && own->own.timer >= 0) prepare_return(*own, *mask, true);
  return result;
}

GYRE_EXPORT int gyre_settle(SignalMask* mask, ArrivingThread* threads, size_t count) {
  // One that a wrapper has made sets itself up.
  ThreadState* own = own_thread_state();
  if (own == nullptr ? is_any_thread_starting() : own->own.timer < 0) return EAGAIN;
  if (own == nullptr) own = adopt_self();
  adopt_some({threads, count});
  if (own != nullptr) prepare_return(*own, *mask, true);
  return 0;
}

}  // namespace gyre::agent
