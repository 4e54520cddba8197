#include "profiler/collector/sources/absences/absence_meter.h"

namespace gyre::collector {
namespace {

using clock::kMillisecond;
using clock::kSecond;

// Logging costs a thread about a microsecond each time that it leaves the CPU and comes back.
constexpr double kMostSwitchesPerSecond = 12'000;
// Stopping and starting a perf clock can take 20 microseconds in a virtual machine. That is too much for a
// thread which switches more often than this, and runs for less than this each time.
constexpr double kSwitchesPerSecondWithClock = 4000;
constexpr int64_t kSliceWithClock = 60 * clock::kMicrosecond;
// An inherited event that counts nothing still costs about a microsecond at each switch.
constexpr double kSwitchesPerSecondWithTracker = 30'000;
constexpr int64_t kTimeWithTracker = 40 * kMillisecond;
constexpr int64_t kShortestTimeForRate = 3 * kMillisecond;
// How long a thread goes without perf after it has switched too often, or been refused a log.
constexpr int64_t kTimeWithoutPerf = kSecond / 2;
constexpr int64_t kIdleAfter = kSecond;

// A log should last for several polls, in case the collector is held up.
constexpr double kSecondsInLog = 0.25;
constexpr size_t kRoomyLog = 16 << 10;
constexpr size_t kLargestLog = 128 << 10;

// Idle threads get logs while this share of the memory for them is free, and give them up below the second.
constexpr double kPlentyFree = 0.6;
constexpr double kLittleFree = 0.25;

}  // namespace

AbsenceMeter::AbsenceMeter(const SchedulerReading& first, int64_t start, Absences& out)
    : method_(CountedAbsences(first)), last_(first), rate_base_(first) {
  CountedAbsences::estimate_before(first, start, out);
}

bool AbsenceMeter::wants_log(int64_t now) const {
  return log_ == nullptr && now >= next_log_ &&
         (now < last_active_ + kIdleAfter / 2 || SwitchLog::free_share() > kPlentyFree);
}

void AbsenceMeter::open_log(pid_t pid, pid_t tid, int64_t now) {
  const auto for_rate = static_cast<size_t>(rate_ * kSecondsInLog * 2 * SwitchLog::kBytesOfSwitch);
  const size_t least = std::max(least_log_bytes_, SwitchLog::free_share() > kPlentyFree ? kRoomyLog : 0);
  log_ = SwitchLog::open(pid, tid, std::min(std::max(for_rate, least), kLargestLog));
  next_log_ = now + (log_ == nullptr ? kTimeWithoutPerf : 0);
}

void AbsenceMeter::measure_rate(const SchedulerReading& reading) {
  if (reading.counts != last_.counts) last_active_ = reading.time;
  const int64_t elapsed = reading.time - rate_base_.time;
  if (elapsed < kShortestTimeForRate) return;
  const proc::SchedulerCounts before = std::exchange(rate_base_, reading).counts;
  const int64_t slices = reading.counts.slices - before.slices;
  rate_ = static_cast<double>(slices) * kSecond / elapsed;
  if (rate_ > kSwitchesPerSecondWithClock &&
      reading.counts.running - before.running < slices * kSliceWithClock)
    switches_often_until_ = reading.time + kTimeWithoutPerf;
  only_switches_since_ = rate_ > kSwitchesPerSecondWithTracker
                             ? std::min(only_switches_since_, reading.time - elapsed)
                             : INT64_MAX;
  if (next_log_ == INT64_MAX) next_log_ = reading.time;
  if (rate_ > kMostSwitchesPerSecond) next_log_ = reading.time + kTimeWithoutPerf;
}

bool AbsenceMeter::only_switches() const { return last_.time - kTimeWithTracker > only_switches_since_; }

bool AbsenceMeter::should_close_log(int64_t now) const {
  return rate_ > kMostSwitchesPerSecond ||
         (now > last_active_ + kIdleAfter && SwitchLog::free_share() < kLittleFree);
}

// Counting takes over from the last reading.
void AbsenceMeter::close_log(Absences& out) {
  flush(out);
  method_ = CountedAbsences(last_);
  log_ = nullptr;
}

void AbsenceMeter::add(const SchedulerReading& reading, Absences& out) {
  measure_rate(reading);
  if (log_ != nullptr && log_->is_full()) {
    least_log_bytes_ = 2 * log_->capacity();
    close_log(out);
  }
  last_ = reading;
  if (auto* counted = std::get_if<CountedAbsences>(&method_)) {
    counted->add(reading, out);
    if (log_ == nullptr) return;
    counted->flush(out);
    method_ = ExactAbsences(reading);
  }
  auto& exact = std::get<ExactAbsences>(method_);
  while (const auto change = log_->take_until(reading.time)) exact.add(*change);
  exact.add(reading, out);
  if (should_close_log(reading.time)) close_log(out);
}

void AbsenceMeter::flush(Absences& out) {
  if (auto* exact = std::get_if<ExactAbsences>(&method_)) return exact->flush(last_.time, out);
  std::get<CountedAbsences>(method_).flush(out);
}

void AbsenceMeter::finish(int64_t end, Absences& out) {
  if (has_log() && log_->is_full()) close_log(out);
  auto* exact = std::get_if<ExactAbsences>(&method_);
  if (exact == nullptr) return std::get<CountedAbsences>(method_).finish(end, out);
  while (const auto change = log_->take_until(end)) exact->add(*change);
  exact->flush(end, out);
}

}  // namespace gyre::collector
