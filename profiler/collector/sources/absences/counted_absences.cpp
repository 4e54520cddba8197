#include "profiler/collector/sources/absences/counted_absences.h"

namespace gyre::collector {
namespace {

// While the thread is not seen blocked, a period ends in the second half of this time.
constexpr int64_t kLongestPeriod = 250 * clock::kMillisecond;

int64_t scaled(int64_t value, int64_t part, int64_t whole) {
  return static_cast<int64_t>(static_cast<__int128>(value) * part / std::max<int64_t>(whole, 1));
}

}  // namespace

void CountedAbsences::estimate_before(const SchedulerReading& first, int64_t start, Absences& out) {
  const int64_t length = first.time - start;
  if (length <= 0) return;
  const auto& [running, queued, slices] = first.counts;
  // The counts of a thread that is older than `start` can only give the proportions.
  const int64_t in_queue = std::min(queued, scaled(length, queued, running + queued));
  const bool has_blocked = first.is_blocked || first.times_blocked != 0;
  const int64_t rest = first.is_blocked ? length - in_queue : std::max<int64_t>(length - running - queued, 0);
  out.push_back(
      {start, first.time, has_blocked ? rest : 0, in_queue + (has_blocked ? 0 : rest), Absence::kAtMost});
}

int64_t CountedAbsences::unexplained_at(const SchedulerReading& reading) const {
  return reading.time - settled_ - (reading.counts.running - base_.counts.running) -
         std::max<int64_t>(reading.counts.queued - base_.counts.queued, 0);
}

void CountedAbsences::add(const SchedulerReading& reading, Absences& out) {
  const int64_t last_time = std::exchange(last_, reading).time;
  if (base_.is_blocked) {
    if (reading.counts == base_.counts) return;
    // A thread that has been woken looks blocked until it gets a CPU, which may be several polls later.
    end_wait(std::min(last_time, settled_ + unexplained_at(reading)), out);
    base_.is_blocked = false;
    // The wait goes on into the next period, and so counts there.
    --base_.times_blocked;
  }
  if (reading.is_blocked) return end_period(reading, out);
  if (reading.time < settled_ + kLongestPeriod / 2) return;
  if (!least_lagging_ || unexplained_at(reading) <= unexplained_at(*least_lagging_)) least_lagging_ = reading;
  if (reading.time >= settled_ + kLongestPeriod) end_period(*least_lagging_, out);
}

void CountedAbsences::end_wait(int64_t end, Absences& out) {
  if (end <= settled_) return;
  out.push_back({settled_, end, end - settled_, 0, Absence::kExact});
  settled_ = end;
}

void CountedAbsences::end_period(SchedulerReading reading, Absences& out) {
  const int64_t unexplained = unexplained_at(reading);
  int64_t blocked = std::max<int64_t>(unexplained, 0);
  int64_t queued =
      std::max<int64_t>(reading.counts.queued - base_.counts.queued + std::min<int64_t>(unexplained, 0), 0);
  // What is put down to a lagging count is added to that count, so that it is not found again later.
  if (!reading.is_blocked && blocked < clock::tick()) {
    reading.counts.running += std::exchange(blocked, 0);
  } else if (!reading.is_blocked && reading.times_blocked >= 0 &&
             reading.times_blocked == base_.times_blocked) {
    queued += blocked;
    reading.counts.queued += std::exchange(blocked, 0);
  } else if (is_negligible_delay(queued, blocked)) {
    blocked += std::exchange(queued, 0);
  }
  if (reading.time > settled_) {
    last_period_ = out.emplace_back(Absence{settled_, reading.time, blocked, queued, Absence::kCounted});
    if (base_.times_blocked >= 0 && reading.times_blocked >= 0) {
      const int64_t wakings = reading.times_blocked - base_.times_blocked - (reading.is_blocked ? 1 : 0);
      out.back().percent_woken =
          std::clamp<int64_t>(scaled(100, wakings, reading.counts.slices - base_.counts.slices), 0, 100);
    }
    settled_ = reading.time;
  }
  base_ = reading;
  least_lagging_.reset();
}

void CountedAbsences::flush(Absences& out) {
  if (base_.is_blocked) {
    end_wait(last_.time, out);
  } else if (last_.time > settled_) {
    end_period(last_, out);
  }
}

// The thread is taken to have gone on as before, with room for twice as much time off the CPU.
void CountedAbsences::finish(int64_t end, Absences& out) {
  flush(out);
  const int64_t length = end - settled_;
  if (length <= 0) return;
  const auto as_before = [&](int64_t part) {
    return scaled(2 * length, part, last_period_.end - last_period_.start);
  };
  const int64_t blocked = base_.is_blocked ? length : as_before(last_period_.blocked);
  out.push_back({settled_, end, blocked, as_before(last_period_.queued), Absence::kAtMost});
}

}  // namespace gyre::collector
