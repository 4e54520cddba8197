#include "profiler/model/waits.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "profiler/model/provenance.h"

namespace gyre::model {
namespace {

// A hold says nothing of a wait that is more than this many milliseconds away. The collector looks at a long
// wait four times as often.
constexpr double kReachOfHold = 1000;

}  // namespace

uint32_t subject_of(const Profile& profile, uint32_t stack) {
  const uint32_t prefix = profile.stacks[stack].prefix;
  return prefix != kNone && profile.functions[profile.leaf(prefix).function].is_subject() ? prefix : kNone;
}

std::string_view lock_of(const Profile& profile, uint32_t stack) {
  const uint32_t subject = subject_of(profile, stack);
  const std::string_view kind = subject == kNone ? "" : profile.category(subject).detail;
  if (kind != name_of(WaitKind::kLock) && kind != name_of(WaitKind::kGlobalLock)) return {};
  return profile.functions[profile.leaf(subject).function].name;
}

bool is_idle(const Profile& profile, uint32_t stack) {
  const uint32_t subject = subject_of(profile, stack);
  return subject != kNone && profile.category(subject).detail == name_of(WaitKind::kIdle);
}

std::string_view kind_of_wait(const Profile& profile, uint32_t stack) {
  const Category& category = profile.category(stack);
  return category.detail.empty() ? category.name : category.detail;
}

uint32_t without_system_code(const Profile& profile, uint32_t stack) {
  uint32_t innermost = stack;
  Provenance nearest = Provenance::kSystem;
  for (; stack != kNone && nearest != Provenance::kOwn; stack = profile.stacks[stack].prefix) {
    const Provenance provenance = provenance_of(profile, profile.leaf(stack));
    if (provenance > nearest) std::tie(innermost, nearest) = std::pair(stack, provenance);
  }
  return innermost;
}

std::string_view place_of(const Profile& profile, uint32_t stack) {
  return stack == kNone ? ""
                        : profile.functions[profile.leaf(without_system_code(profile, stack)).function].name;
}

std::string thread_title(std::string_view name, int32_t tid) { return fmt::format("{} ({})", name, tid); }

void HoldIndex::add(const Hold& hold) { timelines_[hold.lock].entries.push_back({hold.time, count_++}); }

void HoldIndex::settle(Timeline& timeline) {
  std::vector<Entry>& entries = timeline.entries;
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) { return entry.time.start; });
  double border = entries.front().time.start - kReachOfHold;
  for (size_t i = 0; i < entries.size(); ++i) {
    TimeRange& time = entries[i].time;
    double end = time.end + kReachOfHold;
    if (i + 1 < entries.size()) {
      const double next = entries[i + 1].time.start;
      end = std::min(end, std::midpoint(std::min(time.end, next), next));
    }
    time = {std::max(border, time.start - kReachOfHold), std::max(border, end)};
    border = time.end;
  }
  timeline.is_settled = true;
}

void HoldIndex::share(std::string_view lock, TimeRange wait, Visit visit) {
  double left = wait.end - wait.start;
  if (const auto found = timelines_.find(lock); found != timelines_.end()) {
    if (!found->second.is_settled) settle(found->second);
    const std::vector<Entry>& entries = found->second.entries;
    auto entry = std::ranges::upper_bound(entries, wait.start, {}, [](const Entry& e) { return e.time.end; });
    for (; entry != entries.end() && entry->time.start < wait.end; ++entry) {
      const double overlap = std::min(entry->time.end, wait.end) - std::max(entry->time.start, wait.start);
      if (overlap <= 0) continue;
      visit(entry->hold, overlap);
      left -= overlap;
    }
  }
  constexpr double kRoundingError = 1e-6;
  if (left > kRoundingError) visit(kNone, left);
}

std::vector<Deadlock> find_deadlocks(std::span<const DeadlockLink> links) {
  std::map<int32_t, DeadlockLink> unvisited;
  for (const DeadlockLink& link : links) unvisited.insert_or_assign(link.tid, link);
  std::vector<Deadlock> deadlocks;
  while (!unvisited.empty()) {
    Deadlock path;
    for (auto next = unvisited.extract(unvisited.begin()); next;
         next = unvisited.extract(path.back().hold.holder_tid)) {
      path.push_back(next.mapped());
    }
    path.erase(path.begin(), std::ranges::find(path, path.back().hold.holder_tid, &DeadlockLink::tid));
    if (!path.empty()) deadlocks.push_back(std::move(path));
  }
  return deadlocks;
}

std::vector<std::string> describe(const Deadlock& deadlock) {
  std::vector<std::string> lines;
  // A thread's name and place are told by the link before its own, whose holder it is.
  const DeadlockLink* before = &deadlock.back();
  for (const DeadlockLink& link : deadlock) {
    const std::string holder = thread_title(link.hold.holder, link.hold.holder_tid);
    lines.push_back(fmt::format("{} waits in {} for {}{}", thread_title(before->hold.holder, link.tid),
                                before->holder_place, link.hold.lock,
                                link.hold.lock.ends_with(holder) ? "" : ", held by " + holder));
    before = &link;
  }
  return lines;
}

}  // namespace gyre::model
