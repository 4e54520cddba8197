#pragma once

#include <atomic>

#include "platform/signal_safe/clock.h"
#include "platform/x86_64/cycle_counter.h"

namespace gyre::clock {

// The monotonic clock of one thread and its signal handlers, for when it is read often. For a tenth of a
// millisecond after each true reading it counts cycles instead, which is three times as cheap.
//
// It runs a little slow in between, so that it never has to step back, and lags by under a microsecond.
// Where CPUs' counters disagree, the error is still no more than the length of a burst.
class BurstClock {
 public:
  [[gnu::always_inline]] int64_t now() {
    if (is_coarse()) [[unlikely]]
      return clock::now();
    // In this order, a handler that takes a true reading meanwhile cannot pair new cycles with an old time.
    const uint64_t anchor = cycles_.load(std::memory_order_acquire);
    const int64_t time = time_.load(std::memory_order_relaxed);
    const uint64_t cycles = cpu::read_cycle_counter();
    if (cycles - anchor >= kBurstCycles) [[unlikely]]
      return read_truly(cycles);
    return time + static_cast<int64_t>((cycles - anchor) * rate_ >> kRateShift);
  }

 private:
  static constexpr uint64_t kBurstCycles = 1 << 18;
  static constexpr int kRateShift = 16;

  int64_t read_truly(uint64_t cycles_before);
  void learn_rate(int64_t time, uint64_t cycles);

  std::atomic<uint64_t> cycles_ = 0;  // 0 until the rate is known
  std::atomic<int64_t> time_ = 0;
  uint64_t rate_ = 0;  // nanoseconds for each cycle
  uint64_t baseline_cycles_ = 0;
  int64_t baseline_time_ = 0;
};

}  // namespace gyre::clock
