// From a thread's readings and switches to its absences, and from those to spans with stacks.
#include "profiler/collector/resolver/timeline.h"

#include <gmock/gmock.h>

#include "profiler/collector/resolver/period_reader.h"
#include "profiler/collector/sources/absences/counted_absences.h"
#include "profiler/collector/sources/absences/exact_absences.h"

namespace gyre::collector {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::Pair;

constexpr int64_t kMs = 1'000'000;

// Times are in milliseconds. A place is a stack of one label, and "place+" is its wait for a CPU.
class Layout : public testing::Test {
 protected:
  void work(const std::string& place, int64_t from, int64_t to, int64_t step = 1) {
    for (int64_t time = from + step; time <= to; time += step)
      add(place, time * kMs - 1, step * kMs, Span::kUser);
  }
  void see(const std::string& place, double time) { add(place, std::llround(time * kMs), 0, Span::kWait); }
  void absent(int64_t from, int64_t to, int64_t blocked, int64_t queued,
              Absence::Precision precision = Absence::kExact) {
    track_.absences.push_back({from * kMs, to * kMs, blocked * kMs, queued * kMs, precision});
  }
  void span(const std::string& name, int64_t from, int64_t to) {
    track_.markers.push_back(
        {from * kMs, to * kMs, segment_.intern(name), kNone, 0, 0, buffer::MarkerKind::kSpan});
  }

  // The intervals of each place whose samples lie from `from` to `to`, in a thread that ends at `end`.
  std::map<std::string, int64_t> times(int64_t end, int64_t from = 0, int64_t to = 1'000'000,
                                       size_t batch = 1'000'000) {
    std::ranges::stable_sort(track_.spans, {}, &Span::time);
    const Snapshot::Thread thread{{}, {{&segment_, &track_}}};
    PeriodReader reader(thread, {0, end * kMs}, batch);
    std::map<std::string, int64_t> found;
    while (auto period = reader.next()) {
      for (const PlacedSpan& placed : lay_out(std::move(*period), kMs)) {
        if (placed.span.time < from * kMs || placed.span.time >= to * kMs) continue;
        const uint32_t stack = placed.span.stack;
        const std::string place(
            stack == kNone ? "?" : segment_.strings[segment_.frames[segment_.stacks[stack].second].owner]);
        found[place + (placed.leaf == Frame::kWaitForCpu ? "+" : "")] += placed.intervals;
      }
    }
    return found;
  }

 private:
  void add(const std::string& place, int64_t time, int64_t duration, Span::Kind kind) {
    track_.spans.push_back(
        {time, duration, segment_.push(kNone, {Frame::kLabel, segment_.intern(place)}), 0, kind});
  }

  Segment segment_{0, 0};
  Track track_;
};

TEST_F(Layout, GivesUnseenWaitsThePlaceOfOthersOfTheirLength) {
  absent(0, 2, 2, 0);
  see("short", 1);
  absent(10, 110, 100, 0);
  see("long", 20);
  for (const int64_t start : {111, 114, 117}) absent(start, start + 2, 2, 0);
  EXPECT_THAT(times(120), ElementsAre(Pair("long", 100), Pair("short", 8)));
}

TEST_F(Layout, LendsNoStackAcrossTheBorderOfASpan) {
  absent(0, 5, 5, 0);
  see("outside", 1);
  span("request", 6, 16);
  absent(7, 12, 5, 0);
  EXPECT_THAT(times(20), ElementsAre(Pair("?", 5), Pair("outside", 5)));
}

TEST_F(Layout, PutsTheRunQueueUnderWhatWasPreemptedOrWoken) {
  work("first", 0, 10);
  absent(10, 40, 20, 10);
  see("sleep", 15);
  work("second", 40, 50);
  absent(50, 57, 0, 7);
  work("second", 57, 60);
  EXPECT_THAT(times(60), ElementsAre(Pair("first", 10), Pair("second", 13), Pair("second+", 7),
                                     Pair("sleep", 20), Pair("sleep+", 10)));
}

TEST_F(Layout, FollowsThePlaceAsItChangesWithinAWait) {
  absent(0, 100, 100, 0);
  see("before", 5);
  see("after", 70);
  EXPECT_THAT(times(100), ElementsAre(Pair("after", 30), Pair("before", 70)));
}

TEST_F(Layout, FitsCountedTimeBetweenTheSamples) {
  work("busy", 0, 100);
  absent(90, 210, 100, 0, Absence::kCounted);
  see("sleep", 150);
  work("busy", 200, 300);
  EXPECT_GE(times(300, 100, 201)["sleep"], 99);
  EXPECT_EQ(times(300)["sleep"], 100);
}

TEST_F(Layout, GivesCountedTimeToNoSpanThatWasNeverSeenBlocked) {
  for (int64_t start = 0; start < 400; start += 4) {
    span("request", start + 2, start + 4);
    if (start % 8 == 0) work("busy", start, start + 4, 4);
  }
  absent(0, 400, 200, 0, Absence::kCounted);
  see("sleep", 1);
  for (int64_t start = 0; start < 400; start += 4) ASSERT_EQ(times(400, start + 2, start + 4)["sleep"], 0);
  EXPECT_EQ(times(400)["sleep"], 200);
}

TEST_F(Layout, MovesCpuTimeToTheSpansThatRanAndKeepsItsTotal) {
  span("request", 0, 40);
  work("inside", 0, 40, 8);
  work("inside", 0, 8, 8);
  work("outside", 48, 80, 8);
  absent(80, 100, 20, 0);
  EXPECT_THAT(times(100), ElementsAre(Pair("?", 20), Pair("inside", 40), Pair("outside", 40)));
}

TEST_F(Layout, KeepsALongSpanOpenOverSeveralPeriods) {
  absent(0, 10, 10, 0);
  see("outside", 5);
  for (int64_t start = 10; start < 1010; start += 10) {
    work("busy", start, start + 5);
    absent(start + 5, start + 10, 5, 0);
    if (start % 20 == 0) see("inside", start + 6);
  }
  span("request", 10, 1010);
  EXPECT_THAT(times(1010, 0, 1010, 70),
              ElementsAre(Pair("busy", 500), Pair("inside", 500), Pair("outside", 10)));
}

SchedulerReading reading(int64_t time, int64_t running, int64_t queued, bool is_blocked,
                         int64_t times_blocked = -1) {
  return {time * kMs, {running * kMs, queued * kMs, running}, is_blocked, times_blocked};
}

auto is_absence(int64_t start, int64_t end, int64_t blocked, int64_t queued) {
  return testing::ResultOf(
      [](const Absence& one) { return std::tuple(one.start, one.end, one.blocked, int64_t{one.queued}); },
      FieldsAre(start * kMs, end * kMs, blocked * kMs, queued * kMs));
}

TEST(CountedAbsences, EndAWaitWhenTheThreadWasWokenAndNotWhenItRan) {
  Absences found;
  CountedAbsences counted(reading(0, 1, 0, true));
  for (const int64_t time : {30, 60, 90}) counted.add(reading(time, 1, 0, true), found);
  counted.add(reading(120, 11, 70, true), found);
  EXPECT_THAT(found, ElementsAre(is_absence(0, 40, 40, 0), is_absence(40, 120, 0, 70)));
}

TEST(CountedAbsences, CountAnUnfinishedWaitForACpuOnce) {
  Absences found;
  CountedAbsences counted(reading(0, 1, 0, false, 7));
  counted.add(reading(300, 101, 100, false, 7), found);
  counted.add(reading(400, 131, 220, true), found);
  EXPECT_THAT(found, ElementsAre(is_absence(0, 300, 0, 200), is_absence(300, 400, 50, 20)));
}

TEST(CountedAbsences, TellWakingsFromPreemptions) {
  Absences found;
  CountedAbsences counted(reading(0, 1, 0, true, 1));
  counted.add(reading(100, 21, 50, true, 16), found);  // twenty turns on the CPU
  ASSERT_THAT(found, ElementsAre(is_absence(0, 100, 30, 50)));
  EXPECT_EQ(uint64_t{found[0].percent_woken}, 75U);
}

TEST(ExactAbsences, GiveTheDelayAfterWakingToTheWaitThatStandsOut) {
  using Switch = SwitchLog::Switch;
  Absences found;
  ExactAbsences exact(reading(0, 1, 0, true));
  for (const auto& [time, kind] : {Switch{2, Switch::kIn},
                                   {3, Switch::kBlocked},
                                   {13, Switch::kIn},
                                   {14, Switch::kPreempted},
                                   {19, Switch::kIn},
                                   {20, Switch::kBlocked}})
    exact.add({time * kMs, kind});
  exact.add(reading(25, 4, 13, true), found);
  exact.flush(25 * kMs, found);
  EXPECT_THAT(found, ElementsAre(is_absence(0, 2, 2, 0), is_absence(3, 13, 2, 8), is_absence(14, 19, 0, 5),
                                 is_absence(20, 25, 5, 0)));
}

}  // namespace
}  // namespace gyre::collector
