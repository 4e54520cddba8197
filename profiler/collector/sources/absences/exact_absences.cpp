#include "profiler/collector/sources/absences/exact_absences.h"

namespace gyre::collector {
namespace {

using Switch = SwitchLog::Switch;

Absence absence_of(Switch::Kind kind, int64_t start, int64_t end) {
  const int64_t blocked = kind == Switch::kBlocked ? end - start : 0;
  return {start, end, blocked, end - start - blocked, Absence::kExact};
}

}  // namespace

ExactAbsences::ExactAbsences(const SchedulerReading& first)
    : settled_(first.time), is_known_(first.is_blocked) {
  if (!first.is_blocked) return;
  out_ = {first.time, Switch::kBlocked};
  queued_ = first.counts.queued;
}

void ExactAbsences::add(const Switch& change) {
  // A thread that was not blocked at first, and is then given a CPU, was queued.
  if (!std::exchange(is_known_, true)) out_ = {settled_, Switch::kPreempted};
  if (change.kind != Switch::kIn) {
    if (running_ && !out_) *running_ += change.time - in_;
    out_ = change;
    return;
  }
  in_ = change.time;
  if (!out_) return;
  if (out_->kind == Switch::kPreempted && queued_) *queued_ += change.time - out_->time;
  if (const int64_t start = std::max(out_->time, settled_); change.time > start)
    ended_.push_back(absence_of(out_->kind, start, change.time));
  out_.reset();
}

void ExactAbsences::add(const SchedulerReading& reading, Absences& out) {
  if (reading.is_blocked) out_ = {out_ ? out_->time : reading.time, Switch::kBlocked};
  is_known_ |= reading.is_blocked;
  const int64_t delay = reading.counts.queued - queued_.value_or(reading.counts.queued);
  share_delay(delay);
  if (out_) remove_overlap(reading);
  // A preemption that ended just after the counts were read shows in them at the next reading.
  if (is_known_) queued_ = reading.counts.queued + std::clamp<int64_t>(-delay, 0, clock::tick());
  out.insert(out.end(), ended_.begin(), ended_.end());
  ended_.clear();
}

// Delays are mostly short and now and then long, and a long one makes its wait stand out. So the longest
// waits are cut down to one length, but never below the median. What remains is shared evenly.
void ExactAbsences::share_delay(int64_t delay) {
  std::vector<Absence*> waits;
  int64_t blocked = 0;
  for (Absence& absence : ended_) {
    if (absence.blocked > 0) waits.push_back(&absence);
    blocked += absence.blocked;
  }
  if (waits.empty() || delay <= 0 || is_negligible_delay(delay, blocked)) return;
  std::ranges::sort(waits, std::greater(), &Absence::blocked);
  const auto delay_by = [&](Absence& wait, int64_t time) {
    wait.blocked -= time;
    wait.queued += time;
    delay -= time;
  };

  size_t cut = 0;
  int64_t level = waits.front()->blocked;
  for (int64_t left = delay; cut < waits.size() / 2 && left >= static_cast<int64_t>(cut + 1);) {
    ++cut;
    const int64_t step = std::min(level - waits[cut]->blocked, left / static_cast<int64_t>(cut));
    level -= step;
    left -= step * static_cast<int64_t>(cut);
  }
  for (Absence* wait : std::span(waits).first(cut))
    delay_by(*wait, std::max<int64_t>(wait->blocked - level, 0));
  for (auto left = std::ssize(waits); left > 0; --left)
    delay_by(*waits[left - 1], std::min(waits[left - 1]->blocked, delay / left));
}

// The count of running time is exact only while the thread is off the CPU.
void ExactAbsences::remove_overlap(const SchedulerReading& reading) {
  constexpr int64_t kLongestOverlap = 200 * clock::kMicrosecond;
  int64_t overlap = reading.counts.running - running_.value_or(reading.counts.running);
  for (auto left = std::ssize(ended_); left > 0 && overlap > 0; --left) {
    Absence& absence = ended_[left - 1];
    const int64_t cut = std::min({overlap / left, kLongestOverlap, (absence.end - absence.start) / 2});
    absence.end -= cut;
    absence.blocked = std::max<int64_t>(absence.blocked - cut, 0);
    absence.queued = absence.end - absence.start - absence.blocked;
    overlap -= cut;
  }
  running_ = reading.counts.running - std::clamp(overlap, -kLongestOverlap, clock::tick());
}

void ExactAbsences::flush(int64_t time, Absences& out) {
  out.insert(out.end(), ended_.begin(), ended_.end());
  ended_.clear();
  if (!out_ || time <= std::max(out_->time, settled_)) return;
  out.push_back(absence_of(out_->kind, std::max(out_->time, settled_), time));
  settled_ = time;
}

}  // namespace gyre::collector
