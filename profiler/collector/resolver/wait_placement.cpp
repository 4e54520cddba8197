#include "profiler/collector/resolver/wait_placement.h"

#include <algorithm>
#include <numeric>

#include "platform/signal_safe/clock.h"

namespace gyre::collector {
namespace {

constexpr int64_t kLongestMove = 40 * clock::kMillisecond;

struct Stretch {
  int64_t start;
  int64_t end;

  int64_t length() const { return end - start; }
  int64_t overlap(Stretch other) const { return std::min(end, other.end) - std::max(start, other.start); }
};

int64_t end_of(const PlacedSpan& placed) { return placed.span.time; }
Stretch stretch_of(const PlacedSpan& placed) {
  return {end_of(placed) - placed.span.duration, end_of(placed)};
}

void sort_by_time(std::span<PlacedSpan> spans) {
  if (!std::ranges::is_sorted(spans, {}, end_of)) std::ranges::stable_sort(spans, {}, end_of);
}

// How far a wait may move: half way to its neighbours.
Stretch room_for(std::span<const PlacedSpan> waits, size_t index, Stretch bounds) {
  const Stretch wait = stretch_of(waits[index]);
  if (index > 0) bounds.start = std::max(bounds.start, std::midpoint(end_of(waits[index - 1]), wait.start));
  if (index + 1 < waits.size())
    bounds.end = std::min(bounds.end, std::midpoint(wait.end, stretch_of(waits[index + 1]).start));
  return {std::clamp(bounds.start, wait.start - kLongestMove, wait.start),
          std::clamp(bounds.end, wait.end, wait.end + kLongestMove)};
}

std::vector<Stretch> gaps_in(Stretch room, std::span<const PlacedSpan> work, int64_t shortest) {
  std::vector<Stretch> gaps;
  auto next = std::ranges::upper_bound(work, room.start, {}, end_of);
  for (int64_t start = room.start; start < room.end; start = end_of(*next++)) {
    const Stretch gap{start, next == work.end() ? room.end : std::min(room.end, stretch_of(*next).start)};
    if (gap.length() >= shortest) gaps.push_back(gap);
    if (next == work.end()) break;
  }
  return gaps;
}

// The gaps that best match the wait's own estimate are filled first, since the others may be preemptions.
// What does not fit is shared among them all.
void fill(std::vector<Stretch> gaps, const PlacedSpan& wait, std::vector<PlacedSpan>& pieces) {
  const Stretch estimate = stretch_of(wait);
  std::ranges::sort(gaps, std::greater(), [&](Stretch gap) { return gap.overlap(estimate); });
  int64_t room = 0;
  for (const Stretch gap : gaps) room += gap.length();
  for (int64_t left = estimate.length(); const Stretch gap : gaps) {
    if (left == 0) break;
    const int64_t fitting = std::min(left, gap.length());
    const auto share = static_cast<int64_t>(static_cast<__int128>(left) * gap.length() / room);
    PlacedSpan& piece = pieces.emplace_back(wait);
    piece.span.duration = std::max(fitting, share);
    piece.span.time = std::clamp(estimate.end, gap.start + fitting, gap.end);
    left -= piece.span.duration;
    room -= gap.length();
  }
}

}  // namespace

std::vector<PlacedSpan> place_waits(std::vector<PlacedSpan> spans, int64_t from, int64_t to,
                                    int64_t interval) {
  const auto is_wait = [](const PlacedSpan& placed) { return placed.span.is_wait(); };
  std::vector<PlacedSpan> waits;
  std::ranges::copy_if(spans, std::back_inserter(waits), is_wait);
  std::erase_if(spans, is_wait);
  sort_by_time(waits);
  sort_by_time(spans);

  std::vector<PlacedSpan> pieces;
  for (size_t index = 0; index < waits.size(); ++index) {
    std::vector<Stretch> gaps = gaps_in(room_for(waits, index, {from, to}), spans, interval / 2);
    if (gaps.empty()) gaps.push_back(stretch_of(waits[index]));
    fill(std::move(gaps), waits[index], pieces);
  }
  sort_by_time(pieces);
  const auto first_piece = spans.insert(spans.end(), pieces.begin(), pieces.end());
  std::ranges::inplace_merge(spans, first_piece, {}, end_of);
  return spans;
}

}  // namespace gyre::collector
