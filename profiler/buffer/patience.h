#pragma once

#include <sys/types.h>

#include <cstdint>

#include "platform/signal_safe/clock.h"

namespace gyre::buffer {

// Decides how long to wait for the collector's answer: as long as it makes progress.
//
// The collector's main loop gives a sign at each turn, and says whether its work has advanced. While one turn
// takes long there are no signs, so then the kernel is asked whether the collector is running, or is ready to
// run and is kept from a CPU.
class Patience {
 public:
  static constexpr int64_t kLongestSilence = 3 * clock::kSecond;  // as of a collector that is stopped
  static constexpr int64_t kLongestStall = 30 * clock::kSecond;   // as of a disk that hangs
  static constexpr int64_t kTimeBetweenLooks = 100 * clock::kMillisecond;

  enum class Sign : uint8_t { kNone, kTurn, kAdvance };

  // `collector` is 0 if it is outside this pid namespace.
  explicit Patience(pid_t collector) : collector_(collector) {}

  // Call about every kTimeBetweenLooks, with the best sign that has come since the last call.
  bool lasts(Sign sign);

 private:
  const pid_t collector_;
  int64_t last_look_ = clock::now();
  int64_t silence_ = 0;
  int64_t stall_ = 0;
  int64_t cpu_time_ = 0;
  bool has_slept_ = false;  // since its last sign
};

}  // namespace gyre::buffer
