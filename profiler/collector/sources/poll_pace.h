#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "platform/signal_safe/clock.h"

namespace gyre::collector {

// When the collector polls next. A wake-up is most of a poll's cost, so polls come often only while that
// makes a difference.
class PollPace {
 public:
  // Long enough for a new thread to be seen running, and get its perf clock.
  static constexpr int64_t kThreadStartUp = 40 * clock::kMillisecond;

  void hurry_for(int64_t now, int64_t duration) { hurry_until_ = std::max(hurry_until_, now + duration); }

  // A ring or a queue has filled by this fraction since the last poll.
  void note_fill(double fraction, int64_t now) {
    time_to_fill_ring_ = std::min<int64_t>(time_to_fill_ring_, std::min(1e15, (now - last_poll_) / fraction));
  }
  // `cost` is the CPU time of the part that does not grow with the time between polls.
  void end_poll(int64_t start, int64_t cost) {
    last_poll_ = start;
    // One slow poll, as the first of a process is, says little about the next.
    cost_ = (3 * cost_ + std::min(cost, std::exchange(last_cost_, cost))) / 4;
  }
  int64_t last_poll() const { return last_poll_; }

  // News of a process, such as its start or its end, has brought a poll forward.
  void note_news(int64_t now) {
    news_paid_at_ = std::clamp(news_paid_at_, now, now + kBurstOfNews) + kPriceOfNews;
  }
  // How long further news is to wait. Of a stream of short processes, each would bring several polls.
  int64_t rest_from_news(int64_t now) const { return news_paid_at_ > now + kBurstOfNews ? kLongestRest : 0; }

  // Call once after each poll.
  int64_t next_period(bool is_recording) {
    using clock::kMillisecond;
    const int64_t time_to_fill_ring = std::exchange(time_to_fill_ring_, INT64_MAX);
    if (!is_recording) return 250 * kMillisecond;
    const int64_t wanted = last_poll_ > hurry_until_
                               ? 30 * kMillisecond
                               : std::clamp(30 * cost_, 4 * kMillisecond, 50 * kMillisecond);
    // The jitter keeps polls from falling into step with a program's own period.
    const int64_t jittered = wanted * (96 + (last_poll_ >> 4) % 64) / 128;
    return std::min(jittered, time_to_fill_ring / 4);
  }

 private:
  static constexpr int64_t kPriceOfNews = 20 * clock::kMillisecond;
  static constexpr int64_t kBurstOfNews = 32 * kPriceOfNews;
  static constexpr int64_t kLongestRest = 12 * clock::kMillisecond;

  int64_t news_paid_at_ = 0;
  int64_t hurry_until_ = 0;
  int64_t cost_ = 0;
  int64_t last_cost_ = 0;
  int64_t time_to_fill_ring_ = INT64_MAX;
  int64_t last_poll_ = 0;
};

}  // namespace gyre::collector
