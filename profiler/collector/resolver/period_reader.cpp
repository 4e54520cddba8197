#include "profiler/collector/resolver/period_reader.h"

#include <cmath>

namespace gyre::collector {
namespace {

bool is_instance(const StoredMarker& marker) {
  using enum buffer::MarkerKind;
  return marker.kind == kSpan || marker.kind == kSpanBegin || marker.kind == kFrame;
}

// The part of an absence from `from` to `to`, which overlap it.
Absence clip_absence(Absence whole, int64_t from, int64_t to) {
  Absence part = whole;
  part.start = std::max(whole.start, from);
  part.end = std::min(whole.end, to);
  const int64_t length = part.end - part.start;
  if (whole.precision == Absence::kExact) {
    part.blocked = std::clamp<int64_t>(whole.start + whole.blocked - part.start, 0, length);
    part.queued = length - part.blocked;
  } else {
    const double share = static_cast<double>(length) / (whole.end - whole.start);
    part.blocked = std::llround(whole.blocked * share);
    part.queued = std::llround(whole.queued * share);
  }
  return part;
}

}  // namespace

template <class Item, class Visit>
void PeriodReader::advance(Position& position, std::vector<Item> Track::*list, Visit visit) const {
  for (; position.part < thread_.parts.size(); position = {position.part + 1, 0}) {
    const auto& [segment, track] = thread_.parts[position.part];
    for (; position.index < (track->*list).size(); ++position.index) {
      if (!visit(*segment, (track->*list)[position.index])) return;
    }
  }
}

PeriodReader::PeriodReader(const Snapshot::Thread& thread, const Window& window, size_t most_events)
    : thread_(thread), window_(window), from_(std::max(window.from, thread.info.start)) {
  choose_ends(most_events);
  find_long_instances();
}

// Each list is marked at even steps, and a period ends at every few of all those marks.
void PeriodReader::choose_ends(size_t most_events) {
  constexpr size_t kMarksInPeriod = 4, kLists = 3;
  const size_t step = std::max<size_t>(most_events / (kMarksInPeriod + kLists), 1);
  const int64_t end =
      std::max(from_, std::min(window_.to, thread_.info.end != 0 ? thread_.info.end : INT64_MAX));
  std::vector<int64_t> marks;
  const auto mark = [&]<class Item>(std::vector<Item> Track::*list, int64_t Item::*time) {
    size_t index = step;
    for (const auto& [segment, track] : thread_.parts) {
      for (; index < (track->*list).size(); index += step) marks.push_back((track->*list)[index].*time);
      index -= (track->*list).size();
    }
  };
  mark(&Track::spans, &Span::time);
  mark(&Track::absences, &Absence::end);
  mark(&Track::markers, &StoredMarker::time);
  std::erase_if(marks, [&](int64_t time) { return time <= from_ || time >= end; });
  std::ranges::sort(marks);
  for (size_t i = kMarksInPeriod; i < marks.size(); i += kMarksInPeriod) ends_.push_back(marks[i - 1]);
  ends_.push_back(end);
}

void PeriodReader::find_long_instances() {
  for (const Snapshot::OpenSpan& span : thread_.open_spans)
    long_instances_.push_back({span.name, span.start, INT64_MAX});
  Position position;
  advance(position, &Track::markers, [&](const Segment& segment, const StoredMarker& marker) {
    if (!is_instance(marker)) return true;
    const auto end = std::ranges::lower_bound(ends_, marker.start);
    if (end != ends_.end() && marker.time > *end)
      long_instances_.push_back({segment.strings[marker.name], marker.start, marker.time});
    return true;
  });
}

std::optional<ThreadPeriod> PeriodReader::next() {
  if (periods_read_ == ends_.size()) return std::nullopt;
  ThreadPeriod period;
  period.to = ends_[periods_read_++];
  period.from = std::exchange(from_, period.to);
  const bool is_last = periods_read_ == ends_.size();

  advance(span_, &Track::spans, [&](const Segment& segment, const Span& span) {
    if (!is_last && span.time > period.to) return false;
    // CPU time counts whole, where its sample was taken. A wait that crosses an edge of the window may have
    // been seen only beyond it.
    if (span.is_wait() || window_.holds(span.time))
      (span.is_wait() ? period.sightings : period.work).push_back({span, &segment});
    return true;
  });
  for (auto* list : {&period.work, &period.sightings}) {
    if (!std::ranges::is_sorted(*list, {}, &PlacedSpan::seen))
      std::ranges::stable_sort(*list, {}, &PlacedSpan::seen);
  }
  advance(absence_, &Track::absences, [&](const Segment& /*segment*/, const Absence& absence) {
    if (std::max(absence.start, period.from) < std::min(absence.end, period.to))
      period.absences.push_back(clip_absence(absence, period.from, period.to));
    return absence.end <= period.to;
  });
  advance(marker_, &Track::markers, [&](const Segment& segment, const StoredMarker& marker) {
    // Counters are set by any thread, and so are not in order.
    if (!is_instance(marker)) return true;
    if (marker.time > period.to) return false;
    period.instances.push_back({segment.strings[marker.name], marker.start, marker.time});
    return true;
  });
  std::ranges::copy_if(
      long_instances_, std::back_inserter(period.instances),
      [&](const SpanMap::Instance& span) { return span.start <= period.to && span.end > period.to; });
  return period;
}

}  // namespace gyre::collector
