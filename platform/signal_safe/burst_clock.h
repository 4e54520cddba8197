#pragma once

#include <atomic>

#include "platform/cpu/architecture.h"
#include "platform/signal_safe/clock.h"

namespace gyre::clock {

// A cheap monotonic clock for one thread and its signal handlers. Each reading of the real clock is kept as
// an anchor. For a tenth of a millisecond after it, the time is extrapolated from the CPU's cycle counter, at
// a third of the cost.
//
// The extrapolation runs slightly slow, so that the next anchor never moves the time backwards, and lags by
// under a microsecond. Where the CPUs' counters disagree, the error is at most that tenth of a millisecond.
class BurstClock {
 public:
  [[gnu::always_inline]] int64_t now() {
    if (is_coarse()) [[unlikely]]
      return clock::now();
    // Load the cycles before the time. If a handler sets a new anchor in between, new cycles are then never
    // paired with an old time.
    const uint64_t anchor = cycles_.load(std::memory_order_acquire);
    const int64_t time = time_.load(std::memory_order_relaxed);
    const uint64_t cycles = cpu::read_cycle_counter();
    if (cycles - anchor >= kBurstCycles) [[unlikely]]
      return read_and_anchor(cycles);
    return time + static_cast<int64_t>((cycles - anchor) * rate_ >> kRateShift);
  }

 private:
  static constexpr uint64_t kBurstCycles = 1 << 18;
  static constexpr int kRateShift = 16;

  int64_t read_and_anchor(uint64_t cycles_before);
  void learn_rate(int64_t time, uint64_t cycles);

  std::atomic<uint64_t> cycles_ = 0;  // 0 until the rate is known
  std::atomic<int64_t> time_ = 0;
  uint64_t rate_ = 0;  // nanoseconds per cycle, shifted left by kRateShift
  uint64_t baseline_cycles_ = 0;
  int64_t baseline_time_ = 0;
};

}  // namespace gyre::clock
