#include "profiler/collector/resolver/absence_fitting.h"

#include <cmath>

namespace gyre::collector {
namespace {

// No evidence is strong enough to make the odds of a piece larger than this, or smaller than its inverse.
constexpr double kLongestOdds = 50;
// The odds of a thread being blocked throughout a piece in which it was seen so.
constexpr double kOddsOfSighting = 8 * kLongestOdds;

double odds_of(double part, double rest) {
  return std::clamp(std::max(part, 1.0) / std::max(rest, 1.0), 1 / kLongestOdds, kLongestOdds);
}

struct Claim {
  int64_t* share;
  int64_t room;
  double odds;  // of a moment in the room being taken
};

// Adds to each claim's share, so that they get `total` together. All the odds are multiplied by one factor,
// which Newton's method finds. Returns what there was no room for.
int64_t share_out(int64_t total, std::span<const Claim> claims) {
  constexpr int kMostSteps = 60;
  if (total <= 0) return 0;
  int64_t room = 0;
  for (const Claim& claim : claims) room += claim.room;
  if (total >= room) {
    for (const Claim& claim : claims) *claim.share += claim.room;
    return total - room;
  }
  double factor = 0;
  for (int step = 0; step < kMostSteps; ++step) {
    double taken = 0, slope = 0;
    for (const Claim& claim : claims) {
      const double free = 1 / (1 + factor * claim.odds);
      taken += claim.room * (1 - free);
      slope += claim.room * claim.odds * free * free;
    }
    if (total - taken < 1e-5 * total) break;
    factor += (total - taken) / slope;
  }
  for (const Claim& claim : claims)
    *claim.share += std::llround(claim.room * (1 - 1 / (1 + factor * claim.odds)));
  return 0;
}

class AbsenceFitter {
 public:
  AbsenceFitter(const ThreadPeriod& period, const SpanMap& spans, int64_t interval)
      : period_(period), spans_(spans), interval_(interval), groups_(spans.lengths().size()) {
    for (size_t i = 0; i < groups_.size(); ++i) groups_[i].unexplained = spans.lengths()[i];
    for (const PlacedSpan& sample : period.work) {
      groups_[spans.at(sample.seen).group].running += sample.span.duration;
      groups_[spans.at(sample.seen).group].unexplained -= sample.span.duration;
    }
    for (const PlacedSpan& sighting : period.sightings) ++groups_[spans.at(sighting.seen).group].sightings;
  }

  std::vector<AbsencePiece> fit() {
    for (const Absence& absence : period_.absences) cut(absence);
    for (const Group& group : groups_) unexplained_ += std::max<int64_t>(group.unexplained, 0);
    for_each_inexact([&](std::span<AbsencePiece> pieces) { share_blocked_time(pieces); });
    for (const AbsencePiece& piece : pieces_)
      groups_[piece.group].unexplained -= piece.is_exact() ? 0 : piece.blocked;
    for_each_inexact([&](std::span<AbsencePiece> pieces) { share_queued_time(pieces); });
    return std::move(pieces_);
  }

 private:
  struct Group {
    int64_t running = 0;
    int64_t unexplained = 0;  // the part of its length that has not been given to anything yet
    int64_t sightings = 0;
  };

  auto work_after(int64_t time) const {
    return std::ranges::upper_bound(period_.work, time, {}, &PlacedSpan::seen);
  }

  void cut(const Absence& absence) {
    if (absence.precision == Absence::kExact) {
      const uint32_t group = spans_.at(absence.start + (absence.end - absence.start) / 2).group;
      pieces_.push_back({&absence, absence.start, absence.end, group, absence.blocked, absence.queued});
      groups_[group].unexplained -= absence.end - absence.start;
      return;
    }
    for (int64_t start = absence.start; start < absence.end; start = pieces_.back().end) {
      const auto sample = work_after(start);
      const int64_t end = std::min(
          {absence.end, spans_.next_border(start), sample == period_.work.end() ? INT64_MAX : sample->seen});
      pieces_.push_back({&absence, start, end, spans_.at(start).group});
    }
  }

  template <class Visit>
  void for_each_inexact(Visit visit) {
    for (auto first = pieces_.begin(); first != pieces_.end();) {
      const auto last = std::find_if(
          first, pieces_.end(), [&](const AbsencePiece& piece) { return piece.absence != first->absence; });
      if (!first->is_exact()) visit(std::span(first, last));
      first = last;
    }
  }

  // A sample stands for the CPU time since the one before, so the rest of the time between them was off the
  // CPU.
  double odds_off_cpu(const AbsencePiece& piece) const {
    const auto next = work_after(piece.start);
    const bool is_last = next == period_.work.end();
    const int64_t gap =
        (is_last ? period_.to : next->seen) - (next == period_.work.begin() ? period_.from : next[-1].seen);
    const int64_t running = is_last ? interval_ / 2 : next->span.duration;
    return odds_of(gap - running, running);
  }

  // The time of the absence that CPU samples leave over.
  int64_t time_left_in(const Absence& absence) const {
    int64_t left = absence.end - absence.start;
    for (const PlacedSpan& sample : std::span(work_after(absence.start), work_after(absence.end)))
      left -= sample.span.duration;
    return std::max<int64_t>(left, 0);
  }

  // Upper bounds shrink together until they fit.
  int64_t total_of(const Absence& absence, int64_t stated) const {
    if (absence.precision != Absence::kAtMost || stated == 0) return stated;
    const double scale = static_cast<double>(time_left_in(absence)) / (absence.blocked + absence.queued);
    return std::llround(stated * std::min(scale, 1.0));
  }

  // A group with far fewer sightings than its time off the CPU would bring was mostly queued.
  double odds_blocked(const Group& group) const {
    const double off_cpu = std::max<int64_t>(group.unexplained, 0);
    const double by_sightings =
        2.0 * unexplained_ * group.sightings / std::max<size_t>(period_.sightings.size(), 1);
    const double blocked = std::min(off_cpu, by_sightings);
    return odds_of(blocked, group.running + off_cpu - blocked);
  }

  void share_blocked_time(std::span<AbsencePiece> pieces) {
    const Absence& absence = *pieces.front().absence;
    int64_t left = total_of(absence, absence.blocked);
    for (const bool was_seen_blocked : {true, false}) {
      if (left == 0 || (!was_seen_blocked && absence.precision == Absence::kAtMost)) return;
      claims_.clear();
      for (AbsencePiece& piece : pieces) {
        const Group& group = groups_[piece.group];
        if ((group.sightings > 0) != was_seen_blocked) continue;
        const bool has_sighting = !period_.sightings_in(piece.start, piece.end).empty();
        const double odds = has_sighting ? kOddsOfSighting : odds_blocked(group);
        claims_.push_back({&piece.blocked, piece.end - piece.start, odds * odds_off_cpu(piece)});
      }
      left = share_out(left, claims_);
    }
  }

  void share_queued_time(std::span<AbsencePiece> pieces) {
    const Absence& absence = *pieces.front().absence;
    claims_.clear();
    for (AbsencePiece& piece : pieces) {
      const Group& group = groups_[piece.group];
      claims_.push_back({&piece.queued, piece.end - piece.start - piece.blocked,
                         odds_off_cpu(piece) * odds_of(group.unexplained, group.running)});
    }
    share_out(total_of(absence, absence.queued), claims_);
  }

  const ThreadPeriod& period_;
  const SpanMap& spans_;
  const int64_t interval_;
  std::vector<Group> groups_;
  int64_t unexplained_ = 0;  // in all the groups, before any time was shared out
  std::vector<AbsencePiece> pieces_;
  std::vector<Claim> claims_;
};

}  // namespace

std::vector<AbsencePiece> fit_absences(const ThreadPeriod& period, const SpanMap& spans, int64_t interval) {
  return AbsenceFitter(period, spans, interval).fit();
}

}  // namespace gyre::collector
