#include "profiler/collector/resolver/timeline.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "profiler/collector/resolver/absence_fitting.h"

namespace gyre::collector {
namespace {

constexpr int64_t kIntervalsOfGroup = 8;
// CPU time is moved between groups only if the samples explain the thread's running time to within this
// fraction, and a sample's time changes by no more than this factor.
constexpr double kMostUnexplained = 0.2;
constexpr double kMostScale = 3;
// A file's times are whole microseconds, and the one in which a span ends is outside it.
constexpr int64_t kPrecisionOfFile = 1000;

// Finds a stack for time that has none.
class Lenders {
 public:
  struct Key {
    uint32_t context;
    int size;  // lenders of the nearest size are preferred to those at the nearest time
    int64_t time;

    auto operator<=>(const Key&) const = default;
  };

  void add(Key key, const PlacedSpan& lender) { entries_.emplace_back(key, &lender); }
  void sort() { std::ranges::stable_sort(entries_, {}, &Entry::first); }

  // Null if the context has none.
  const PlacedSpan* nearest(Key key) const {
    const Entry* found = neighbour(key);
    if (found == nullptr) return nullptr;
    key.size = found->first.size;
    return neighbour(key)->second;
  }

 private:
  using Entry = std::pair<Key, const PlacedSpan*>;

  const Entry* neighbour(Key key) const {
    const auto distance = [&](const Entry& entry) {
      return std::pair(std::abs(entry.first.size - key.size), std::abs(entry.first.time - key.time));
    };
    const auto after = std::ranges::lower_bound(entries_, key, {}, &Entry::first);
    const Entry* best = nullptr;
    for (const Entry& entry :
         std::span(after - (after == entries_.begin() ? 0 : 1), after + (after == entries_.end() ? 0 : 1))) {
      if (entry.first.context == key.context && (best == nullptr || distance(entry) < distance(*best)))
        best = &entry;
    }
    return best;
  }

  std::vector<Entry> entries_;
};

// The order of magnitude of a wait. Those that are only known by their total count as the shortest.
int size_of(const AbsencePiece& piece) {
  constexpr int64_t kShortest = 100'000;
  return piece.is_exact() ? static_cast<int>(std::bit_width<uint64_t>(piece.blocked / kShortest)) : 0;
}

bool is_not_sampled(const PlacedSpan& sample) {
  const Segment& segment = *sample.segment;
  return segment.frames[segment.stacks[sample.span.stack].second].kind == Frame::kNotSampled;
}

class Timeline {
 public:
  Timeline(ThreadPeriod period, int64_t interval)
      : period_(std::move(period)),
        interval_(interval),
        spans_(period_.instances, period_.from, period_.to, kIntervalsOfGroup * interval),
        pieces_(fit_absences(period_, spans_, interval)),
        carried_(spans_.lengths().size(), {interval / 2, interval / 2, interval / 2}) {}

  std::vector<PlacedSpan> lay_out() {
    find_lenders();
    for (const AbsencePiece& piece : pieces_) add_waits(piece);
    balance_work();
    for (PlacedSpan& sample : period_.work) {
      const SpanMap::Stretch& stretch = spans_.at(sample.seen);
      sample.earliest = is_long_gap(sample) ? period_.from : stretch.start;
      sample.intervals = count_intervals(carried_[stretch.group].running, sample.span.duration);
    }
    const auto first_work = waits_.insert(waits_.end(), period_.work.begin(), period_.work.end());
    std::ranges::inplace_merge(waits_, first_work, {},
                               [](const PlacedSpan& placed) { return placed.span.time; });
    return std::move(waits_);
  }

 private:
  // What is left over from a span goes to the next of its kind and group, so that the samples add up.
  struct Carried {
    int64_t running, blocked, queued;
  };

  int64_t count_intervals(int64_t& carried, int64_t duration) const {
    carried += duration;
    return std::exchange(carried, carried % interval_) / interval_;
  }

  // A long time with no samples is reported at its end, which says nothing of the spans that it was in.
  bool is_long_gap(const PlacedSpan& sample) const {
    return sample.span.duration > kIntervalsOfGroup * interval_ && is_not_sampled(sample);
  }

  void find_lenders() {
    std::vector<int> sizes(period_.sightings.size());
    for (const AbsencePiece& piece : pieces_) {
      if (!piece.is_exact()) continue;
      for (const PlacedSpan& sighting : period_.sightings_in(piece.start, piece.end))
        sizes[&sighting - period_.sightings.data()] = size_of(piece);
    }
    for (size_t i = 0; const PlacedSpan& sighting : period_.sightings)
      sightings_.add({spans_.at(sighting.seen).context, sizes[i++], sighting.seen}, sighting);
    sightings_.sort();
    if (pieces_.empty()) return;
    for (const PlacedSpan& sample : period_.work) {
      if (is_long_gap(sample) || !is_not_sampled(sample))
        samples_.add({spans_.at(sample.seen).context, 0, sample.seen}, sample);
    }
    samples_.sort();
  }

  void add_waits(const AbsencePiece& piece) {
    const int64_t middle = std::midpoint(piece.start, piece.end);
    const uint32_t context = spans_.at(middle).context;
    const auto seen = period_.sightings_in(piece.start, piece.end);
    const int64_t running = piece.end - piece.start - piece.blocked - piece.queued;
    // In a piece that ends with a sighting, the thread ran first.
    int64_t start = piece.start + (!seen.empty() && seen.back().seen == piece.end ? running : 0);
    const int64_t woken = start + piece.blocked;

    const PlacedSpan* place = nullptr;
    if (piece.blocked > 0)
      place = seen.empty() ? sightings_.nearest({context, size_of(piece), middle}) : &seen.front();
    for (size_t i = 1; i < seen.size() && start < woken; ++i) {
      // Within one wait a sighting holds until the next. Between two waits the border is not known.
      const int64_t change = piece.is_exact() ? seen[i].seen : std::midpoint(seen[i - 1].seen, seen[i].seen);
      if (is_same_place(*place, seen[i])) continue;
      const int64_t end = std::clamp(change, start, woken);
      add_wait(piece, std::exchange(start, end), end, place, false);
      place = &seen[i];
    }
    add_wait(piece, start, woken, place, false);

    if (piece.queued == 0) return;
    const int64_t percent_woken = place == nullptr          ? 0
                                  : piece.blocked > running ? 100
                                                            : piece.absence->percent_woken;
    const int64_t preempted = woken + piece.queued * percent_woken / 100;
    add_wait(piece, woken, preempted, place, true);
    place = samples_.nearest({context, 0, middle});
    add_wait(piece, preempted, woken + piece.queued,
             place == nullptr || is_not_sampled(*place) ? nullptr : place, true);
  }

  static bool is_same_place(const PlacedSpan& one, const PlacedSpan& other) {
    return one.segment == other.segment && one.span.stack == other.span.stack;
  }

  void add_wait(const AbsencePiece& piece, int64_t start, int64_t end, const PlacedSpan* place,
                bool is_queued) {
    Carried& carried = carried_[piece.group];
    const int64_t intervals = count_intervals(is_queued ? carried.queued : carried.blocked, end - start);
    if (intervals == 0) return;
    PlacedSpan& wait =
        waits_.emplace_back(place != nullptr ? *place : PlacedSpan{{end, 0, kNone, 0, Span::kWait}, nullptr});
    wait.span.time = std::max(start, end - kPrecisionOfFile);
    wait.span.duration = end - start;
    wait.earliest = start;
    wait.intervals = intervals;
    wait.whole_duration = piece.absence->blocked + piece.absence->queued;
    if (is_queued) wait.span.kind = Span::kWait;
    if (is_queued || place == nullptr) wait.leaf = is_queued ? Frame::kWaitForCpu : Frame::kWaitNotSeen;
  }

  void balance_work() {
    if (pieces_.empty() || period_.instances.empty()) return;
    std::vector<int64_t> ran = spans_.lengths();
    for (const AbsencePiece& piece : pieces_) ran[piece.group] -= piece.blocked + piece.queued;
    std::vector<int64_t> sampled(ran.size());
    for (const PlacedSpan& sample : period_.work)
      sampled[spans_.at(sample.seen).group] += is_long_gap(sample) ? 0 : sample.span.duration;
    const double all_sampled = std::reduce(sampled.begin(), sampled.end());
    if (std::abs(std::reduce(ran.begin(), ran.end()) - all_sampled) >= kMostUnexplained * all_sampled) return;

    std::vector<double> scales(ran.size(), 1);
    double all_scaled = 0;
    for (size_t i = 0; i < ran.size(); ++i) {
      if (sampled[i] > 0)
        scales[i] = std::clamp(static_cast<double>(ran[i]) / sampled[i], 1 / kMostScale, kMostScale);
      all_scaled += scales[i] * sampled[i];
    }
    for (PlacedSpan& sample : period_.work) {
      const double scale = scales[spans_.at(sample.seen).group] * all_sampled / all_scaled;
      if (!is_long_gap(sample)) sample.span.duration = std::llround(sample.span.duration * scale);
    }
  }

  ThreadPeriod period_;
  const int64_t interval_;
  const SpanMap spans_;
  const std::vector<AbsencePiece> pieces_;
  std::vector<Carried> carried_;  // for each group
  Lenders sightings_, samples_;
  std::vector<PlacedSpan> waits_;
};

}  // namespace

std::vector<PlacedSpan> lay_out(ThreadPeriod period, int64_t interval) {
  return Timeline(std::move(period), interval).lay_out();
}

}  // namespace gyre::collector
