#include "profiler/collector/history/history.h"

#include <algorithm>
#include <map>

namespace gyre::collector {
namespace {

// More segments trim more finely, and repeat more stacks.
constexpr int kSegmentsInFullHistory = 16;
// Even the smallest history has snapshots of allocations that take some megabytes.
constexpr size_t kLeastRoomForWriters = 6 << 20;

}  // namespace

bool Snapshot::shrink() {
  if (segments.size() <= 1) {
    const auto dropped = std::ranges::count_if(
        processes, [](const Process& process) { return process.info.allocations != nullptr; });
    for (Process& process : processes) process.info.allocations = nullptr;
    losses[Loss::kAllocationsMissing] += dropped;
    return dropped > 0;
  }
  const auto first_kept = segments.begin() + std::ssize(segments) / 2;
  for (Process& process : processes) {
    for (Thread& thread : process.threads) {
      std::erase_if(thread.parts, [&](const Part& part) {
        const bool goes = part.segment->serial < (*first_kept)->serial;
        if (goes) losses[Loss::kHistoryTrimmed] += part.track->spans.size();
        return goes;
      });
    }
    std::erase_if(process.threads, [](const Thread& thread) { return thread.parts.empty(); });
  }
  std::erase_if(processes, [](const Process& process) { return process.threads.empty(); });
  window = {std::min(std::max(window.from, (*first_kept)->start), window.to), window.to};
  segments.erase(segments.begin(), first_kept);
  return true;
}

History::History(size_t max_bytes, int64_t max_age, int64_t now)
    : max_bytes_(max_bytes), max_age_(max_age), current_(std::make_shared<Segment>(0, now)) {}

void History::add_loss(Loss::Cause cause, uint64_t count, int64_t time) {
  if (count == 0) return;
  constexpr int64_t kNearlyAtOnce = 1'000'000;
  std::vector<Loss>& losses = current_->losses;
  if (losses.empty() || losses.back().cause != cause || time - losses.back().time > kNearlyAtOnce) {
    current_->append(losses, {time, 0, cause});
  }
  losses.back().count += count;
}

bool History::current_is_full(int64_t now) const {
  return current_->bytes() > max_bytes_ / kSegmentsInFullHistory ||
         (max_age_ != 0 && now - current_->start > max_age_ / kSegmentsInFullHistory);
}

void History::seal(int64_t now) {
  current_->freeze(now);
  frozen_bytes_ += current_->bytes();
  frozen_.push_back(std::exchange(current_, std::make_shared<Segment>(current_->serial + 1, now)));
  const size_t room = max_bytes_ - max_bytes_ / kSegmentsInFullHistory;
  while (frozen_.size() > 1 &&
         (frozen_bytes_ > room || is_crowded() || (max_age_ != 0 && frozen_.front()->end < now - max_age_))) {
    for (const auto& [serial, track] : frozen_.front()->tracks) trimmed_spans_ += track.spans.size();
    trimmed_until_ = frozen_.front()->end;
    drop_oldest();
  }
}

void History::drop_before(int64_t time) {
  while (!frozen_.empty() && frozen_.front()->end <= time) drop_oldest();
  if (time >= trimmed_until_) trimmed_spans_ = 0;
}

void History::drop_oldest() {
  frozen_bytes_ -= frozen_.front()->bytes();
  if (frozen_.front().use_count() > 1) count_while_held(frozen_.front(), frozen_.front()->bytes());
  frozen_.pop_front();
}

void History::count_while_held(const std::shared_ptr<const void>& memory, size_t bytes) {
  held_.emplace_back(memory, bytes);
}

bool History::is_crowded() {
  std::erase_if(held_, [](const auto& held) { return held.first.expired(); });
  size_t total = frozen_bytes_ + max_bytes_ / kSegmentsInFullHistory;
  for (const auto& [memory, bytes] : held_) total += bytes;
  return !held_.empty() && total > max_bytes_ + std::max(max_bytes_ / 8 * 3, kLeastRoomForWriters);
}

Snapshot History::snapshot(Window window) const {
  Snapshot snapshot;
  const int64_t oldest_kept = std::max(trimmed_until_, max_age_ != 0 ? window.to - max_age_ : 0);
  if (oldest_kept > window.from) {
    snapshot.losses[Loss::kHistoryTrimmed] = trimmed_spans_;
    window = {std::min(oldest_kept, window.to), window.to};
  }
  snapshot.window = window;
  snapshot.history_limit = max_bytes_;

  std::map<uint64_t, std::map<std::pair<bool, uint64_t>, Snapshot::Thread>> threads;
  for (const auto& segment : frozen_) {
    if (window.first_segment ? segment->serial < *window.first_segment : segment->end < window.from) continue;
    snapshot.segments.push_back(segment);
    for (const Loss& loss : segment->losses)
      snapshot.losses[loss.cause] += window.holds(loss.time) ? loss.count : 0;
    for (const auto& [serial, track] : segment->tracks) {
      const ThreadInfo& info = *track.thread;
      if (info.start > window.to || (info.end != 0 && !window.holds(std::min(info.end, window.to)))) continue;
      auto& thread = threads[info.process->serial]
                         .try_emplace({!info.is_main, serial}, Snapshot::Thread{info})
                         .first->second;
      thread.parts.push_back({segment.get(), &track});
    }
  }
  for (auto& [serial, members] : threads) {
    Snapshot::Process& process =
        snapshot.processes.emplace_back(Snapshot::Process{*members.begin()->second.info.process});
    for (auto& [order, thread] : members) process.threads.push_back(std::move(thread));
  }
  return snapshot;
}

}  // namespace gyre::collector
