#include "platform/signal_safe/burst_clock.h"

#include <gtest/gtest.h>

namespace gyre::clock {
namespace {

TEST(BurstClock, StaysJustBehindTheTrueClockAndNeverStepsBack) {
  BurstClock clock;
  int64_t last = 0;
  for (const int64_t end = now() + 200 * kMillisecond; last < end;) {
    const int64_t before = now();
    const int64_t time = clock.now();
    ASSERT_LE(time, now());
    ASSERT_GE(time, before - 2 * kMicrosecond);
    ASSERT_GE(time, last);
    last = time;
  }
}

}  // namespace
}  // namespace gyre::clock
