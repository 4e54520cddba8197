#include "profiler/collector/history/allocations.h"

#include <random>

namespace gyre::collector {
namespace {

constexpr int kCoarsestGrid = 62;

void absorb(Lifetime& group, const Lifetime& member) {
  group.start =
      group.is_turnover() ? std::min(group.start, member.start) : std::max(group.start, member.start);
  group.end = group.is_turnover() ? std::max(group.end, member.end) : std::min(group.end, member.end);
  if (member.bytes > group.bytes) group.freeing_stack = member.freeing_stack;
  group.bytes += member.bytes;
  group.count += member.count;
}

}  // namespace

void Lifetimes::set_budget(size_t budget) {
  if (std::exchange(budget_, budget) == budget) return;
  limit_ = std::clamp(limit_, budget, 3 * budget);
  if (all_.capacity() > 2 * limit_) all_.shrink_to_fit();
}

void Lifetimes::drop_before(int64_t time) {
  if (std::erase_if(all_, [&](const Lifetime& lifetime) { return lifetime.end < time; }) > 0 && all_.empty())
    *this = Lifetimes(budget_);
}

void Lifetimes::merge(const Landmarks& landmarks) {
  if (grid_bits_ > 14) grid_bits_ -= 2;  // old ones may have been dropped
  for (merge_on_grid(landmarks); all_.size() > budget_ / 2 && grid_bits_ < kCoarsestGrid;) {
    // Past a day, only the landmarks divide.
    grid_bits_ = grid_bits_ >= 46 ? kCoarsestGrid : grid_bits_ + 2;
    merge_on_grid(landmarks);
  }
  grid_bits_ = std::min(grid_bits_, 48);
  sample_by_bytes(all_, 2 * budget_);
  limit_ = std::max(budget_, all_.size() + std::min(all_.size(), budget_));
}

void Lifetimes::merge_on_grid(const Landmarks& landmarks) {
  // A block that begins or ends at a landmark is live there.
  const auto cell = [&](int64_t time, int64_t nudge) -> int64_t {
    if (time == Lifetime::kLive) return -1;
    if (time == Lifetime::kInherited) return -2;
    const auto is_past = [&](int64_t landmark) { return nudge == 0 ? time > landmark : time >= landmark; };
    return (time >> grid_bits_) * 4 + std::ranges::count_if(landmarks, is_past);
  };
  absl::flat_hash_map<std::tuple<uint32_t, pid_t, int64_t, int64_t>, size_t> groups;
  groups.reserve(std::min(all_.size(), budget_));
  size_t kept = 0;
  for (Lifetime lifetime : all_) {
    const int64_t first = cell(lifetime.start, 0);
    const int64_t last = cell(lifetime.end, lifetime.is_turnover() ? 0 : 1);
    if (first == last) lifetime.address = 0;
    // Threads are told apart as long as there is room.
    const pid_t tid = grid_bits_ == kCoarsestGrid ? 0 : lifetime.tid;
    const auto [group, is_new] =
        groups.try_emplace({lifetime.stack, tid, lifetime.is_turnover() ? last : first, last}, kept);
    if (is_new) {
      all_[kept++] = lifetime;
    } else {
      absorb(all_[group->second], lifetime);
    }
  }
  all_.resize(kept);
}

void sample_by_bytes(std::vector<Lifetime>& lifetimes, size_t budget) {
  if (lifetimes.size() <= budget) return;
  // The largest are kept as they are, and the rest share what is left of the budget.
  std::ranges::sort(lifetimes, std::greater(), &Lifetime::bytes);
  double rest = 0;
  for (const Lifetime& lifetime : lifetimes) rest += static_cast<double>(lifetime.bytes);
  size_t kept = 0;
  while (kept + 1 < budget &&
         static_cast<double>(lifetimes[kept].bytes) >= rest / static_cast<double>(budget - kept))
    rest -= static_cast<double>(lifetimes[kept++].bytes);
  const auto step = static_cast<uint64_t>(rest / static_cast<double>(budget - kept)) + 1;

  // Evenly spaced points from a random start. With the live blocks together, their total stays right.
  const std::span small = std::span(lifetimes).subspan(kept);
  std::ranges::sort(small, {}, [](const Lifetime& lifetime) {
    return std::tuple(lifetime.end == Lifetime::kLive, lifetime.is_turnover(), lifetime.stack);
  });
  std::random_device random;
  uint64_t passed = std::uniform_int_distribution<uint64_t>(0, step - 1)(random);
  for (Lifetime lifetime : small) {
    const uint64_t bytes = (passed += lifetime.bytes) / step * step;
    passed -= bytes;
    if (bytes == 0) continue;
    lifetime.count *= static_cast<double>(bytes) / static_cast<double>(lifetime.bytes);
    lifetime.bytes = bytes;
    lifetimes[kept++] = lifetime;
  }
  lifetimes.resize(kept);
}

}  // namespace gyre::collector
