#include "platform/signal_safe/burst_clock.h"

#include <algorithm>

namespace gyre::clock {

int64_t BurstClock::read_and_anchor(uint64_t cycles_before) {
  constexpr uint64_t kUninterrupted = 1024;
  const int64_t time = clock::now();
  const uint64_t cycles = cpu::read_cycle_counter();
  if (cycles - cycles_before > kUninterrupted) return time;
  learn_rate(time, cycles);
  if (rate_ != 0) {
    time_.store(time, std::memory_order_relaxed);
    cycles_.store(cycles, std::memory_order_release);
  }
  return time;
}

void BurstClock::learn_rate(int64_t time, uint64_t cycles) {
  const int64_t elapsed = time - baseline_time_;
  if (elapsed < 2 * kMillisecond) return;
  if (baseline_time_ != 0 && elapsed < 3600 * kSecond && cycles > baseline_cycles_) {
    const uint64_t rate = (static_cast<uint64_t>(elapsed) << kRateShift) / (cycles - baseline_cycles_);
    rate_ = std::min(rate - rate / 512, uint64_t{2} << kRateShift);
  }
  baseline_time_ = time;
  baseline_cycles_ = cycles;
}

}  // namespace gyre::clock
