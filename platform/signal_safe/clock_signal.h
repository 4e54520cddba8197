#pragma once

#include <csignal>
#include <cstdint>

namespace gyre {

// The signal that a thread's clocks send at first, and the one that they move to if the program uses that
// itself. Both are ignored by default, so a stray one after exec is harmless, and neither queues. Of the
// other such signals, SIGCHLD is in constant use and SIGCONT acts on job control.
constexpr int kClockSignal = SIGURG;
constexpr int kSpareClockSignal = SIGWINCH;

constexpr bool may_be_clock_signal(int signal) {
  return signal == kClockSignal || signal == kSpareClockSignal;
}

// The value that gyre's timers send. It is not a valid address, so no timer of the program's has it by
// chance.
constexpr uint64_t kTimerCookie = 0x6779726574696d65;

// The `si_fd` of a perf clock's signal, unless the collector's limit on descriptors is lower. The program's
// own sockets are unlikely to send the same signal from this descriptor number.
constexpr int kPerfDescriptor = 997;

inline bool is_from_gyres_timer(const siginfo_t& info) {
  return info.si_code == SI_TIMER && reinterpret_cast<uintptr_t>(info.si_value.sival_ptr) == kTimerCookie;
}

}  // namespace gyre
