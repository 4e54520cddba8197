#include "profiler/report/diff/alignment.h"

#include <algorithm>

namespace gyre::report {
namespace {

constexpr ptrdiff_t kLongestWindow = 100;
constexpr double kLeastAgreement = 0.25;

// How well the runs match on each side of a cut, if the second is shifted.
struct Match {
  ptrdiff_t shift;
  int leading;
  int trailing;
};

int count_equal(std::span<const uint32_t> before, std::span<const uint32_t> after, ptrdiff_t from,
                ptrdiff_t to, ptrdiff_t shift) {
  int equal = 0;
  const ptrdiff_t end = std::min(to, std::ssize(after) - shift);
  for (ptrdiff_t i = std::max(from, -shift); i < end; ++i) equal += before[i] == after[i + shift] ? 1 : 0;
  return equal;
}

}  // namespace

Alignment align(std::span<const uint32_t> before, std::span<const uint32_t> after, size_t pieces) {
  Alignment alignment;
  for (size_t piece = 1; piece <= pieces; ++piece)
    alignment.before_ends.push_back(before.size() * piece / pieces);
  const auto length = static_cast<ptrdiff_t>(before.size() / pieces);
  const ptrdiff_t window = std::min(length, kLongestWindow);
  ptrdiff_t shift = 0;
  double above_chance = 0;
  double room_above_chance = 0;
  for (size_t piece = 0; piece + 1 < pieces; ++piece) {
    const auto cut = static_cast<ptrdiff_t>(alignment.before_ends[piece]);
    std::vector<Match> matches;  // nearest to the last shift first, so that it wins a tie
    double chance = 0;
    for (ptrdiff_t i = 0; i <= length; ++i) {
      const ptrdiff_t tried = shift + (i % 2 == 0 ? i / 2 : -(i + 1) / 2);
      matches.push_back({tried, count_equal(before, after, cut - window, cut, tried),
                         count_equal(before, after, cut, cut + window, tried)});
      chance += static_cast<double>(matches.back().trailing) / (length + 1);
    }
    // The best of many shifts matches well by luck, so the agreement is measured where it was not chosen.
    above_chance += std::ranges::max(matches, {}, &Match::leading).trailing - chance;
    room_above_chance += window - chance;
    shift = std::ranges::max(matches, {}, [](const Match& match) {
              return match.leading + match.trailing;
            }).shift;
    alignment.after_ends.push_back(std::min<size_t>(cut + shift, after.size()));
  }
  alignment.after_ends.push_back(after.size());
  if (above_chance > kLeastAgreement * room_above_chance && room_above_chance > before.size() / 100.0) {
    alignment.agreement = above_chance / room_above_chance;
  } else {
    alignment.after_ends = alignment.before_ends;
  }
  return alignment;
}

}  // namespace gyre::report
