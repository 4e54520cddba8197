#pragma once

#include <csignal>
#include <cstdint>

namespace gyre {

// Its default action is to do nothing, so a stray one after exec is harmless.
constexpr int kClockSignal = SIGURG;

// The value that gyre's timers send. It is no address, so none of the program's has it by chance.
constexpr uint64_t kTimerCookie = 0x6779726574696d65;

// The `si_fd` of a perf clock's signal, unless the collector may not have so many descriptors. The program's
// own sockets are unlikely to send that with the same signal.
constexpr int kPerfDescriptor = 997;

inline bool is_from_gyres_timer(const siginfo_t& info) {
  return info.si_code == SI_TIMER && reinterpret_cast<uintptr_t>(info.si_value.sival_ptr) == kTimerCookie;
}

}  // namespace gyre
