#include "profiler/buffer/patience.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>

#include "tests/support/process.h"

namespace gyre::buffer {
namespace {

// Whether the wait lasts for longer than the longest silence, with no sign from the process.
bool lasts_through_silence_of(const test::Process& collector) {
  Patience patience(collector.pid());
  for (int64_t waited = 0; waited < Patience::kLongestSilence + clock::kSecond;
       waited += Patience::kTimeBetweenLooks) {
    usleep(Patience::kTimeBetweenLooks / clock::kMicrosecond);
    if (!patience.lasts(Patience::Sign::kNone)) return false;
  }
  return true;
}

TEST(Patience, LastsWhileASilentCollectorRuns) {
  EXPECT_TRUE(lasts_through_silence_of(test::Process({"sh", "-c", "while :; do :; done"})));
}

TEST(Patience, RunsOutForOneThatIsStopped) {
  const test::Process collector({"sh", "-c", "while :; do :; done"});
  collector.signal(SIGSTOP);
  EXPECT_FALSE(lasts_through_silence_of(collector));
}

// As one does that has refused the process. Here and below, the clock is put forward in place of waiting.
TEST(Patience, RunsOutForOneThatPollsAndNeverGivesASign) {
  const test::Process collector({"sh", "-c", "while :; do sleep 0.001; done"});
  Patience patience(collector.pid());
  bool lasts = true;
  for (int64_t waited = 0; lasts && waited < 4 * Patience::kLongestStall;
       waited += Patience::kTimeBetweenLooks) {
    usleep(2000);
    clock::shift += Patience::kTimeBetweenLooks;
    lasts = patience.lasts(Patience::Sign::kNone);
  }
  clock::shift = 0;
  EXPECT_FALSE(lasts);
}

TEST(Patience, LastsForEverWhileTheWorkAdvancesAndNotOtherwise) {
  const auto lasts_an_hour = [](Patience::Sign sign) {
    Patience patience(0);
    bool lasts = true;
    for (int64_t waited = 0; lasts && waited < 3600 * clock::kSecond; waited += Patience::kTimeBetweenLooks) {
      clock::shift += Patience::kTimeBetweenLooks;
      lasts = patience.lasts(sign);
    }
    clock::shift = 0;
    return lasts;
  };
  EXPECT_TRUE(lasts_an_hour(Patience::Sign::kAdvance));
  EXPECT_FALSE(lasts_an_hour(Patience::Sign::kTurn));
}

}  // namespace
}  // namespace gyre::buffer
