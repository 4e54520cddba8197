#pragma once

#include <sys/types.h>

#include <cstdint>

#include "platform/signal_safe/clock.h"

namespace gyre::buffer {

// Decides how long to wait for the collector's answer: as long as it makes progress.
//
// On each pass, or "turn", the collector's main loop gives a sign of life, which says whether its work has
// advanced. A long turn gives no signs. So after a second of silence, the kernel is asked whether the
// collector is running or waiting for a CPU, which counts as progress too.
class Patience {
 public:
  static constexpr int64_t kLongestSilence = 3 * clock::kSecond;  // without a sign, as when it is stopped
  static constexpr int64_t kLongestStall = 30 * clock::kSecond;   // without progress, as on a hung disk
  static constexpr int64_t kTimeBetweenLooks = 100 * clock::kMillisecond;

  enum class Sign : uint8_t { kNone, kTurn, kAdvance };

  // `collector` is the collector's pid, or 0 if it is outside this pid namespace.
  explicit Patience(pid_t collector) : collector_(collector) {}

  // Returns whether to wait on. Call it about every kTimeBetweenLooks, with the strongest sign that has come
  // since the last call.
  bool lasts(Sign sign);

 private:
  const pid_t collector_;
  int64_t last_look_ = clock::now();
  int64_t silence_ = 0;
  int64_t stall_ = 0;
  int64_t cpu_time_ = 0;
  bool has_slept_ = false;  // the collector has been seen asleep since its last sign
};

}  // namespace gyre::buffer
