#pragma once

#include <csignal>
#include <cstdint>

namespace gyre {

// The signal that gyre's clocks send. It is ignored by default, so a stray one after exec is harmless.
constexpr int kClockSignal = SIGURG;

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
