#pragma once

#include <atomic>
#include <csignal>

#include "platform/signal_safe/burst_clock.h"
#include "platform/signal_safe/clock_signal.h"
#include "platform/signal_safe/signal_mask.h"
#include "platform/unwind/local_memory.h"
#include "profiler/agent/threads/cpu_account.h"
#include "profiler/buffer/own_memory.h"
#include "profiler/buffer/stack_encoder.h"

namespace gyre::agent {

// Whether a thread is in a call such as sigsuspend, which has a mask of its own.
enum class MaskedWait {
  kNone,
  kFromOpen,     // the program's lasting mask does not have the clock signal
  kFromBlocked,  // it does
};

// The clock signal's place in one thread's mask, as the program sees it. See signal_masks.h.
struct MaskView {
  int clock_signal() const { return uses_spare_signal ? kSpareClockSignal : kClockSignal; }
  SignalMask clock_bit() const { return signal_bit(clock_signal()); }

  bool uses_spare_signal;
  // The clock signal, if the program has blocked it. A signal that the clocks have moved away from stays here
  // for as long as it is blocked, since siglongjmp can bring back a mask in which it was really open.
  SignalMask blocked;
  // The other signals that the program had blocked when it blocked those.
  SignalMask blocked_with_it;
  // If a handler's mask has the clock signal: the other signals that will be unblocked when it returns.
  SignalMask added_by_handler;
  MaskedWait wait;
  bool defers_programs_signal;  // the clock signal is really blocked, to keep the program's own pending
  pid_t does_not_apply_to;      // a vfork child that shares this struct, and has set its own mask
  unsigned signals_handled;
  unsigned false_wakeups;  // clock signals that have come at the end of a wait with a mask of its own
};

// What the collector has been told about a thread's perf clock.
enum class PerfPermission {
  kNone,
  kGiven,
  kWithdrawnForGood,  // the collector was too slow to close the last one
};

// The last io_uring wait that a thread made through syscall(). See interrupted_calls.h.
struct NotedRingWait {
  uint64_t extra;  // the address of its io_uring_getevents_arg
  int64_t time;
};

class MixedStack;
class SiteMemo;

// All that gyre keeps for a thread. It lies in a mapping of its own, just above the thread's signal stack.
// Thread-local storage would not do, since glibc takes that out of the thread's stack. The mappings are
// reused and never unmapped, so a stale pointer is harmless.
struct ThreadState {
  // No program is likely to pick this odd size, so the handler recognises gyre's signal stack by it.
  static constexpr size_t kSignalStackSize = (256 << 10) - 0x1c0;

  struct Fields {
    bool is_pthread;
    bool is_set_up;  // set_up_own_thread has run
    PerfPermission perf_permission;
    int timer;
    int64_t timer_period;  // 0 while the timer is paused
    bool sampling;         // false while the timer is paused or slow
    int destructor_rounds;
    void* start_function;
    void* start_argument;
    size_t stack_size;
    StackBounds stack;
    MaskView mask;
    stack_t programs_signal_stack;
    CpuAccount account;

    int64_t resume_at;  // after a very deep stack, no sample is taken before this time
    // The CPU time of the samples that were skipped for that.
    int64_t skipped_user_time;
    int64_t skipped_kernel_time;
    int64_t last_clock_signal;
    NotedRingWait noted_ring_wait;
    int64_t last_heartbeat;
    int64_t last_frame;
    uintptr_t runtime_hint;  // see runtimes::Thread
    unsigned allocation_walks;
    bool capturing;  // `call_entries` is in use
  };

  std::atomic<pid_t> tid;  // 0 while the state is free, and kReserved until its thread runs
  ThreadState* next;
  buffer::OwnMemory mapping;
  Fields own;
  MixedStack* mixed_stacks[2];  // see MixedStack::of; the state's next thread inherits them
  SiteMemo* site_memo;          // and this, which goes with `call_entries`
  clock::BurstClock burst_clock;
  buffer::LabelStack labels;
  buffer::ProfileEntry sample_entries[buffer::RecordRing::kMaxBody];
  buffer::ProfileEntry call_entries[buffer::StackEncoder::kMaxEntries];
  buffer::LabelStack spans;

  static constexpr pid_t kReserved = -1;

  stack_t signal_stack() { return {reinterpret_cast<char*>(this) - kSignalStackSize, 0, kSignalStackSize}; }
};

// The calling thread's state, or null until it is set up. A vfork child, and a thread from clone() with no
// thread-local storage of its own, see their creator's state here.
extern thread_local constinit ThreadState* this_thread;

// Null if there is no memory.
ThreadState* reserve_thread_state();
void assign_thread_state(ThreadState& thread, pid_t tid);
void release_thread_state(ThreadState& thread);

// The head of the list of all states, free ones included.
ThreadState* first_thread_state();
ThreadState* find_thread_state(pid_t tid);

// The calling thread's state, or null. It is found by thread id, so it is right even where `this_thread` is
// not.
ThreadState* own_thread_state();
// The same in a signal handler. It is found from the signal stack if possible, since the thread may have no
// thread-local storage.
ThreadState* interrupted_thread_state(const ucontext_t& context);

}  // namespace gyre::agent
