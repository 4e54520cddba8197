#pragma once

#include "platform/signal_safe/clock_signal.h"
#include "profiler/agent/threads/thread_state.h"
#include "profiler/buffer/channel.h"

// A thread has up to two clocks that send it the clock signal: a POSIX CPU timer, which is made here, and a
// perf clock, which the collector opens. Neither interrupts a system call, with the exceptions in
// interrupted_calls.h.
//
// The timer has three states. It fires once an interval while the thread is sampled, slowly while the
// recording is stopped, so that its handler can notice a start, and not at all once the recording has ended.
namespace gyre::agent {

constexpr SignalMask kClockBits = signal_bit(kClockSignal) | signal_bit(kSpareClockSignal);

bool is_clock_signal(const siginfo_t& info);

// These four may also be called for another thread of this process.
bool create_timer(ThreadState& thread);
void delete_timer(ThreadState& thread);
void pause_timer(ThreadState& thread);
// Puts the timer in its slow state. Its handler then starts sampling if the process is recording.
void resume_timer(ThreadState& thread, int64_t delay = 0);

// Replaces the calling thread's timer by one that sends the other of the two clock signals. If none can be
// made, it returns false and changes nothing.
bool move_timer(ThreadState& thread);

// Lets the collector open a perf clock for the calling thread, with the thread's present clock signal.
void allow_perf_clock(ThreadState& thread);
// Withdraws that, and waits until the collector has closed the clock.
void drop_perf_clock(ThreadState& thread);

// Puts the calling thread's timer in the state that the recording requires.
void follow_recording_state(ThreadState& thread);
// The same, for a caller that has all signals blocked.
void set_timer_for(ThreadState& thread, buffer::RecordingState state);

}  // namespace gyre::agent
