#include "profiler/agent/threads/cpu_account.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace gyre::agent {
namespace {

using buffer::SampleKind;

constexpr int64_t kInterval = 1'000;  // times here are in microseconds
constexpr int64_t kTick = 4'000;

enum class Doing {
  kComputing,
  kCalling,
  kFaulting,
  kInterrupted,
  kTakingSignal,
  kComputingWithSignalBlocked
};

// A thread and its two clocks, a microsecond at a time.
class SimulatedThread {
 public:
  // `between_ticks` is the part of each tick's time that it gets.
  explicit SimulatedThread(bool has_perf, int64_t between_ticks = kTick)
      : has_perf_(has_perf), between_ticks_(between_ticks) {
    account_.start(kInterval, kTick, 0, 0);
  }

  void run(Doing doing, int64_t duration) {
    const bool in_user_mode = doing == Doing::kComputing || doing == Doing::kComputingWithSignalBlocked;
    for (const int64_t end = now_ + duration; now_ < end;) {
      ++now_;
      faults_ += doing == Doing::kFaulting ? 1 : 0;
      if (now_ % between_ticks_ == 1'700) {
        (in_user_mode ? user_time_ : kernel_time_) += kTick;
        timer_is_due_ = true;
      }
      if (doing != Doing::kComputing) continue;
      if (has_perf_ && now_ % kInterval == 0)
        add(account_.on_perf_clock([&] { return CpuAccount::Tick{now_, user_time_, -1, false}; }));
      deliver_timer(doing);
    }
    deliver_timer(doing);
  }

  void start_perf() { has_perf_ = true; }
  double share(SampleKind kind) { return static_cast<double>(totals_[kind]) / now_; }

 private:
  // A thread that misses ticks was off the CPU at them.
  int64_t wall_time() const { return now_ * std::max(between_ticks_, kTick) / kTick; }

  void deliver_timer(Doing doing) {
    if (!std::exchange(timer_is_due_, false)) return;
    add(account_.on_timer({now_, user_time_, kernel_time_, doing == Doing::kCalling, wall_time(),
                           doing == Doing::kTakingSignal},
                          [&] { return faults_ + now_ / kInterval; }));
  }

  void add(CpuAccount::Share share) { totals_[share.kind] += std::max<int64_t>(share.duration, 0); }

  CpuAccount account_{};
  bool has_perf_;
  int64_t between_ticks_;
  bool timer_is_due_ = false;
  int64_t now_ = 0;
  int64_t user_time_ = 0;
  int64_t kernel_time_ = 0;
  int64_t faults_ = 0;  // beside one for each sample
  std::map<SampleKind, int64_t> totals_;
};

TEST(CpuAccount, SharesMatchTheClockWithEitherClock) {
  for (const bool has_perf : {true, false}) {
    SimulatedThread thread(has_perf);
    std::mt19937 random(1);
    for (int round = 0; round < 2000; ++round) {
      thread.run(Doing::kComputing, 1 + random() % 6000);
      thread.run(Doing::kCalling, 1 + random() % 3000);
      thread.run(Doing::kFaulting, 1 + random() % 1000);
    }
    EXPECT_NEAR(thread.share(SampleKind::kPerfClock) + thread.share(SampleKind::kCpuTimer), 0.6, 0.03);
    EXPECT_NEAR(thread.share(SampleKind::kSystemCall), 0.3, 0.03);
    EXPECT_NEAR(thread.share(SampleKind::kPageFault), 0.1, 0.03);
    EXPECT_EQ(thread.share(SampleKind::kNotSampled), 0);
  }
}

TEST(CpuAccount, SharesMatchTheClockThoughAnotherThreadRunsBetweenTheTicks) {
  for (const int64_t between_ticks : {2'000, 3'000, 5'000}) {
    SimulatedThread thread(false, between_ticks);
    std::mt19937 random(1);
    for (int round = 0; round < 2000; ++round) {
      thread.run(Doing::kComputing, 1 + random() % 7000);
      thread.run(Doing::kCalling, 1 + random() % 3000);
    }
    EXPECT_NEAR(thread.share(SampleKind::kSystemCall), 0.3, 0.02) << between_ticks;
    EXPECT_NEAR(thread.share(SampleKind::kCpuTimer), 0.7, 0.02) << between_ticks;
  }
}

TEST(CpuAccount, KernelTimeIsKeptThoughTheThreadSeldomMeetsATick) {
  SimulatedThread thread(true, 40'000);
  std::mt19937 random(1);
  for (int round = 0; round < 20'000; ++round) {
    thread.run(Doing::kComputing, 1 + random() % 300);
    thread.run(Doing::kCalling, 1 + random() % 700);
  }
  EXPECT_NEAR(thread.share(SampleKind::kSystemCall), 0.7, 0.03);
}

TEST(CpuAccount, ATickInAnInterruptIsNoPageFault) {
  SimulatedThread thread(true);
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    thread.run(Doing::kComputing, 1 + random() % 3000);
    thread.run(Doing::kInterrupted, 100);
    thread.run(Doing::kCalling, 1 + random() % 1000);
  }
  EXPECT_EQ(thread.share(SampleKind::kPageFault), 0);
}

TEST(CpuAccount, ATickInTheDeliveryOfASignalTakesNoOtherCodesFaults) {
  SimulatedThread thread(true);
  thread.run(Doing::kComputing, 102'000);
  thread.run(Doing::kFaulting, 3'000);  // between two ticks
  thread.run(Doing::kComputing, 600);
  thread.run(Doing::kTakingSignal, 200);
  EXPECT_EQ(thread.share(SampleKind::kPageFault), 0);
}

TEST(CpuAccount, ThePerfClockTakesOverFromTheTimerWithNoGap) {
  SimulatedThread thread(false, 40'000);
  thread.run(Doing::kComputing, 70'000);
  thread.start_perf();
  thread.run(Doing::kComputing, 30'000);
  EXPECT_NEAR(thread.share(SampleKind::kPerfClock) + thread.share(SampleKind::kCpuTimer), 1, 0.03);
}

TEST(CpuAccount, ThePerfClocksFirstSampleTakesNoTimeWithTheSignalBlocked) {
  SimulatedThread thread(false);
  thread.run(Doing::kComputing, 10'000);
  thread.start_perf();
  thread.run(Doing::kComputingWithSignalBlocked, 79'999);
  thread.run(Doing::kComputing, 10'001);
  EXPECT_NEAR(thread.share(SampleKind::kPerfClock), 0.1, 0.02);
}

TEST(CpuAccount, AStallStaysWithItsCodeAndIsNotGivenToTheNextCall) {
  SimulatedThread thread(true);
  thread.run(Doing::kComputing, 100'000);
  thread.run(Doing::kInterrupted, 50'000);
  thread.run(Doing::kComputing, 2'000);
  thread.run(Doing::kCalling, 48'000);
  EXPECT_NEAR(thread.share(SampleKind::kCpuTimer), 0.25, 0.02);
  EXPECT_NEAR(thread.share(SampleKind::kSystemCall), 0.24, 0.02);
}

TEST(CpuAccount, OneLongCallGetsAllItsTime) {
  SimulatedThread thread(true);
  thread.run(Doing::kComputing, 100'000);
  thread.run(Doing::kCalling, 300'000);
  EXPECT_NEAR(thread.share(SampleKind::kSystemCall), 0.75, 0.01);
}

TEST(CpuAccount, TimeWithTheSignalBlockedIsNotGivenToWhatComesNext) {
  SimulatedThread thread(true);
  thread.run(Doing::kComputing, 100'000);
  thread.run(Doing::kComputingWithSignalBlocked, 200'000);
  thread.run(Doing::kComputing, 100'000);
  EXPECT_NEAR(thread.share(SampleKind::kNotSampled), 0.5, 0.01);
}

}  // namespace
}  // namespace gyre::agent
