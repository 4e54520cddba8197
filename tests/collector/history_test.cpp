#include "profiler/collector/history/history.h"

#include <gmock/gmock.h>
#include <malloc.h>

namespace gyre::collector {
namespace {

constexpr size_t kLimit = 16 << 20;

double allocated_bytes() {
  const struct mallinfo2 counts = mallinfo2();
  return static_cast<double>(counts.uordblks + counts.hblkhd);
}

class HistoryMemory : public testing::Test {
 protected:
  // Adds about 350 KiB of every kind of thing.
  void add_segment() {
    Segment& segment = history_.current();
    for (uint32_t index = 0; index < 50; ++index) {
      const auto thread = std::make_shared<ThreadInfo>(
          ThreadInfo{index, 1, "thread", 0, 0, false, std::make_shared<ProcessInfo>()});
      Track& track = segment.track(thread);
      uint32_t stack = kNone;
      for (uint32_t depth = 0; depth < 50; ++depth) {
        stack = segment.push(stack, {Frame::kLoose, 0, index});
        segment.append(track.spans, {time_, 1, stack, 0, Span::kUser});
        segment.append(track.levels, {time_, 1, Level::kRss});
        segment.intern(std::string(depth, 'x') + std::to_string(index));
      }
    }
    history_.seal(++time_);
  }

  int64_t time_ = 0;
  History history_{kLimit, 0, 0};
  const double before_ = allocated_bytes();
};

TEST_F(HistoryMemory, IsChargedWhatItTakes) {
  for (int count = 0; count < 20; ++count) add_segment();
  EXPECT_NEAR(history_.bytes() / (allocated_bytes() - before_), 1, 0.05);
}

TEST_F(HistoryMemory, MakesRoomForWhatAWriterHolds) {
  while (history_.oldest_time() == 0) add_segment();
  auto held = history_.snapshot({0, time_}).segments;
  for (size_t count = held.size(); count > 0; --count) add_segment();
  EXPECT_LT(allocated_bytes() - before_, 1.45 * kLimit);
  EXPECT_GT(history_.bytes(), kLimit / 4);
  EXPECT_GT(history_.snapshot({0, time_}).losses[Loss::kHistoryTrimmed], held.size() * 2500);

  const size_t segments = std::exchange(held, {}).size();
  for (size_t count = 0; count < segments; ++count) add_segment();
  EXPECT_GT(history_.bytes(), kLimit * 7 / 8);
}

}  // namespace
}  // namespace gyre::collector
