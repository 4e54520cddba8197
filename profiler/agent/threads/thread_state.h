#pragma once

#include <atomic>
#include <csignal>

#include "platform/signal_safe/burst_clock.h"
#include "platform/signal_safe/signal_mask.h"
#include "platform/unwind/local_memory.h"
#include "profiler/agent/threads/cpu_account.h"
#include "profiler/buffer/stack_encoder.h"

namespace gyre::agent {

// What the program believes about the clock signal's place in one thread's mask. See signal_masks.h.
struct MaskView {
  bool blocks_clock_signal;
  SignalMask blocked_with_it;
  bool holds_programs_signal;  // it is really blocked, to keep the program's own copy pending
  pid_t does_not_apply_to;     // a vfork child that shares this view, and has set a mask of its own since
  unsigned signals_handled;
  unsigned false_wakeups;  // clock signals that were pending when a call's own mask opened them
};

// The last io_uring wait that a thread made through syscall(). See interrupted_calls.h.
struct NotedRingWait {
  uint64_t extra;  // the address of its timeout and mask
  int64_t time;
};

// All that gyre keeps for a thread. It lies in a mapping of its own, just above the thread's signal
// stack, and not in thread-local storage, which comes out of the thread's stack. Mappings are reused
// and never unmapped, so a stale pointer is harmless.
struct ThreadState {
  // No program is likely to pick this size, so it tells the handler whose stack it is on.
  static constexpr size_t kSignalStackSize = (256 << 10) - 0x1c0;

  struct Fields {
    bool is_pthread;
    bool settled;  // has its signal stack
    bool perf_dropped;
    int timer;
    int64_t timer_period;  // 0 while it is off
    bool sampling;         // and not just ticking slowly
    int destructor_rounds;
    void* start_function;
    void* start_argument;
    size_t stack_size;
    StackBounds stack;
    MaskView mask;
    stack_t programs_signal_stack;
    CpuAccount account;

    int64_t resume_at;     // no stack is walked before this time
    int64_t skipped_time;  // of the samples left out meanwhile
    int64_t last_clock_signal;
    NotedRingWait noted_ring_wait;
    int64_t last_preemption;
    int64_t last_heartbeat;
    int64_t last_frame;
    bool capturing;  // `call_entries` is in use
  };

  std::atomic<pid_t> tid;  // 0 while free, and kReserved until the thread runs
  ThreadState* next;
  Fields own;
  clock::BurstClock burst_clock;
  buffer::LabelStack labels;
  buffer::ProfileEntry sample_entries[buffer::RecordRing::kMaxBody];
  buffer::ProfileEntry call_entries[buffer::StackEncoder::kMaxEntries];
  buffer::LabelStack spans;

  static constexpr pid_t kReserved = -1;

  stack_t signal_stack() { return {reinterpret_cast<char*>(this) - kSignalStackSize, 0, kSignalStackSize}; }
};

// A vfork child, and a thread made by a bare clone(), see their creator's.
extern thread_local constinit ThreadState* this_thread;

// Null if there is no memory.
ThreadState* reserve_thread_state();
void assign_thread_state(ThreadState& thread, pid_t tid);
void release_thread_state(ThreadState& thread);

// The head of the list of all states, free ones included.
ThreadState* first_thread_state();
ThreadState* find_thread_state(pid_t tid);

// The caller's own state, or null.
ThreadState* own_thread_state();
// The same in a signal handler, with no use of thread-local storage, which a thread may lack.
ThreadState* interrupted_thread_state(const ucontext_t& context);

}  // namespace gyre::agent
