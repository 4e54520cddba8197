#include "profiler/symbols/jit/code_timeline.h"

namespace gyre::symbols {

void CodeTimeline::split_at(uint64_t address) {
  const auto after = stretches_.lower_bound(address);
  if (after == stretches_.begin()) return;
  Stretch& stretch = std::prev(after)->second;
  if (stretch.end <= address) return;
  stretches_.emplace_hint(after, address, stretch);
  stretch.end = address;
}

void CodeTimeline::put(AddressRange range, Function function, int64_t time) {
  if (range.start >= range.end) return;
  split_at(range.start);
  split_at(range.end);
  const Version version = {time, std::move(function), range};
  bool replaced = !version.function;
  auto next = stretches_.lower_bound(range.start);
  for (uint64_t position = range.start; position < range.end;) {
    if (next == stretches_.end() || next->first > position) {
      const uint64_t end = next == stretches_.end() ? range.end : std::min(range.end, next->first);
      next = stretches_.emplace_hint(next, position, Stretch{end, {}});
    }
    std::vector<Version>& versions = next->second.versions;
    while (!versions.empty() && versions.back().since >= time) versions.pop_back();
    replaced |= !versions.empty();
    versions.push_back(version);
    position = next->second.end;
    // Pieces with no past of their own become one again, or reuse would cut them ever smaller.
    if (versions.size() == 1 && next->first > range.start && std::prev(next)->second.versions.size() == 1) {
      std::prev(next)->second.end = position;
      next = stretches_.erase(next);
    } else {
      ++next;
    }
  }
  if (replaced) changes_.emplace(time, range);
}

CodeTimeline::Function CodeTimeline::remove(uint64_t start, int64_t time) {
  const Stretch* first = stretch_at(start);
  if (first == nullptr || first->versions.back().whole.start != start) return nullptr;
  const Version removed = first->versions.back();
  std::vector<AddressRange> remains;
  for (auto at = stretches_.lower_bound(start); at != stretches_.end() && at->first < removed.whole.end;
       ++at) {
    if (at->second.versions.back().function == removed.function)
      remains.push_back({at->first, at->second.end});
  }
  for (const AddressRange& range : remains) put(range, nullptr, time);
  return removed.function;
}

const CodeTimeline::Stretch* CodeTimeline::stretch_at(uint64_t address) const {
  const auto after = stretches_.upper_bound(address);
  if (after == stretches_.begin() || std::prev(after)->second.end <= address) return nullptr;
  return &std::prev(after)->second;
}

CodeTimeline::Function CodeTimeline::find(uint64_t address, int64_t time) const {
  const Stretch* stretch = stretch_at(address);
  if (stretch == nullptr) return nullptr;
  const auto after = std::ranges::upper_bound(stretch->versions, time, {}, &Version::since);
  return after == stretch->versions.begin() ? nullptr : after[-1].function;
}

CodeTimeline::Function CodeTimeline::find_later(uint64_t address, int64_t time) const {
  const Stretch* stretch = stretch_at(address);
  return stretch != nullptr && stretch->versions.front().since > time ? stretch->versions.front().function
                                                                      : nullptr;
}

void CodeTimeline::forget_before(int64_t time) {
  for (; !changes_.empty() && changes_.begin()->first <= time; changes_.erase(changes_.begin())) {
    const AddressRange range = changes_.begin()->second;
    for (auto at = stretches_.lower_bound(range.start); at != stretches_.end() && at->first < range.end;) {
      std::vector<Version>& versions = at->second.versions;
      const auto after = std::ranges::upper_bound(versions, time, {}, &Version::since);
      if (after != versions.begin()) versions.erase(versions.begin(), after - 1);
      Stretch* previous = at == stretches_.begin() ? nullptr : &std::prev(at)->second;
      const bool settled = versions.size() == 1;
      const bool continues = settled && previous != nullptr && previous->end == at->first &&
                             previous->versions.size() == 1 &&
                             previous->versions[0].function == versions[0].function;
      if (continues) previous->end = at->second.end;
      at = continues || (settled && !versions[0].function) ? stretches_.erase(at) : std::next(at);
    }
  }
}

uint32_t JitFunction::line_at(uint64_t address) const {
  const auto after = std::ranges::upper_bound(lines, address, {}, [](const auto& row) { return row.first; });
  return after == lines.begin() ? 0 : after[-1].second;
}

}  // namespace gyre::symbols
