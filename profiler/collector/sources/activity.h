#pragma once

#include <cstdint>

#include "platform/signal_safe/clock.h"

namespace gyre::collector {

// Whether a process runs enough to be worth a full poll. A server can have hundreds of workers that sleep,
// and each reading of a file in /proc costs more than they use.
class Activity {
 public:
  // Less CPU time than this changes little.
  static constexpr int64_t kLeastWork = clock::kMillisecond / 2;

  // `cpu_time` is the process's clock.
  bool wants_full_poll(int64_t cpu_time, int64_t now) {
    if (cpu_time_ < 0 || cpu_time - cpu_time_ >= kLeastWork) {
      last_busy_ = now;
    } else if (now < last_full_poll_ + kQuietPeriod) {
      return now < last_busy_ + kTimeToQuiet;
    }
    cpu_time_ = cpu_time;
    last_full_poll_ = now;
    return true;
  }

 private:
  // Long enough for each source to have seen what the work has changed.
  static constexpr int64_t kTimeToQuiet = 300 * clock::kMillisecond;
  static constexpr int64_t kQuietPeriod = 2 * clock::kSecond;

  int64_t cpu_time_ = -1;
  int64_t last_full_poll_ = 0;
  int64_t last_busy_ = 0;
};

}  // namespace gyre::collector
