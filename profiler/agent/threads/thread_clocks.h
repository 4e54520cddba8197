#pragma once

#include "platform/signal_safe/clock_signal.h"
#include "profiler/agent/threads/thread_state.h"
#include "profiler/buffer/channel.h"

// Each thread has a CPU timer, made here, and may have a perf clock, which the collector makes for it.
// Neither ever signals a thread that is inside a system call.
namespace gyre::agent {

constexpr SignalMask kClockBit = signal_bit(kClockSignal);

bool is_clock_signal(const siginfo_t& info);

// These may be called for another thread of this process.
bool create_timer(ThreadState& thread);
void delete_timer(ThreadState& thread);
void pause_timer(ThreadState& thread);
// Makes the timer tick slowly. Its handler then starts sampling if the process is recording.
void resume_timer(ThreadState& thread, int64_t delay = 0);

// Sets the calling thread's timer to sample, tick slowly or rest, as the recording's state requires.
void follow_recording_state(ThreadState& thread);
// The same, where signals are blocked already.
void set_timer_for(ThreadState& thread, buffer::RecordingState state);

}  // namespace gyre::agent
