#pragma once

#include <atomic>
#include <csignal>
#include <cstdint>

namespace gyre::agent {

// Writes a sample of the interrupted thread to the ring, if one is due.
void on_clock_signal(const siginfo_t& info, ucontext_t& context);

// The number of the frame that a render loop is in, as counted by gyre_frame. It is 0 if the program does not
// call that.
extern std::atomic<int64_t> frame_number;

}  // namespace gyre::agent
