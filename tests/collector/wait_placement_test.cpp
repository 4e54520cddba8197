#include "profiler/collector/resolver/wait_placement.h"

#include <gmock/gmock.h>

namespace gyre::collector {
namespace {

using testing::ElementsAre;
using testing::Pair;

constexpr int64_t kMs = 1'000'000;

class WaitPlacement : public testing::Test {
 protected:
  void work(int64_t from, int64_t to) {
    for (int64_t time = from + 1; time <= to; ++time) add(time - 1, time, Span::kUser);
  }
  void wait(int64_t from, int64_t to) { add(from, to, Span::kWait); }

  // The end and the duration of each piece.
  std::vector<std::pair<int64_t, int64_t>> pieces(int64_t from = 0, int64_t to = 1000) const {
    std::vector<std::pair<int64_t, int64_t>> found;
    for (const PlacedSpan& placed : place_waits(spans_, from * kMs, to * kMs, kMs)) {
      if (placed.span.is_wait()) found.emplace_back(placed.span.time / kMs, placed.span.duration / kMs);
    }
    return found;
  }

 private:
  void add(int64_t from, int64_t to, Span::Kind kind) {
    spans_.push_back({{to * kMs, (to - from) * kMs, 0, 0, kind}, nullptr, (to - from) * kMs});
  }

  std::vector<PlacedSpan> spans_;
};

TEST_F(WaitPlacement, MovesAWaitOutOfTheWorkThatFollowsIt) {
  work(0, 100);
  work(200, 300);
  wait(113, 213);
  EXPECT_THAT(pieces(), ElementsAre(Pair(200, 100)));
}

TEST_F(WaitPlacement, SharesShortWaitsAmongTheirGaps) {
  for (const int64_t start : {0, 15, 30}) work(start, start + 5);
  wait(8, 28);
  EXPECT_THAT(pieces(0, 35), ElementsAre(Pair(15, 10), Pair(30, 10)));
}

TEST_F(WaitPlacement, PassesOverAPreemptionNearby) {
  work(0, 70);
  work(95, 100);
  work(120, 200);
  wait(105, 125);
  EXPECT_THAT(pieces(), ElementsAre(Pair(120, 20)));
}

TEST_F(WaitPlacement, KeepsTheLengthOfAWaitThatDoesNotFit) {
  work(0, 100);
  work(110, 200);
  wait(95, 125);
  EXPECT_THAT(pieces(), ElementsAre(Pair(110, 30)));
}

TEST_F(WaitPlacement, LeavesTheWaitsOfAnIdleThreadWhereTheyAre) {
  wait(10, 300);
  wait(300, 700);
  EXPECT_THAT(pieces(), ElementsAre(Pair(300, 290), Pair(700, 400)));
}

}  // namespace
}  // namespace gyre::collector
