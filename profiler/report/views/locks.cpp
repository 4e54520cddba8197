#include "profiler/report/views/locks.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "profiler/report/views/report.h"

namespace gyre::report {
namespace {

using Names = std::vector<std::string_view>;

constexpr size_t kUsualLocks = 5;
constexpr size_t kUsualStacks = 3;

// Milliseconds, by a stack and a thread's name.
using StackTimes = absl::flat_hash_map<std::pair<uint32_t, std::string_view>, double>;

struct LockTimes {
  double total = 0;
  StackTimes waiters, holders;
};

Names names_of(const Profile& profile, uint32_t stack) {
  Names names;
  for (; stack != kNone; stack = profile.stacks[stack].prefix)
    names.push_back(profile.functions[profile.leaf(stack).function].name);
  return names;
}

std::vector<LockSummary::Stack> merge_by_name(const Profile& profile, const StackTimes& times,
                                              bool whole_stacks) {
  std::map<Names, std::pair<double, std::set<std::string_view>>> merged;
  for (const auto& [key, time] : times) {
    const auto [stack, thread] = key;
    auto& [sum, threads] =
        merged[stack != kNone ? names_of(profile, whole_stacks ? stack : without_system_code(profile, stack))
                              : Names{thread.empty() ? model::kUnknownHolder : "[no stack]"}];
    sum += time;
    if (!thread.empty()) threads.insert(thread);
  }
  std::vector<LockSummary::Stack> stacks;
  stacks.reserve(merged.size());
  for (const auto& [names, entry] : merged)
    stacks.push_back({names, entry.first, {entry.second.begin(), entry.second.end()}});
  std::ranges::stable_sort(stacks, std::greater(), &LockSummary::Stack::milliseconds);
  return stacks;
}

std::map<std::string_view, LockTimes> add_up_waits(const Selection& selection, const Folding* folding) {
  const Profile& profile = selection.profile();
  std::map<std::string_view, LockTimes> locks;
  if (std::ranges::none_of(profile.functions, &model::Function::is_subject)) return locks;
  const auto fold = [&](uint32_t stack) {
    return folding == nullptr || stack == kNone ? stack : folding->of(stack);
  };
  uint32_t indexed_thread = kNone;
  model::HoldIndex index;
  selection.for_each(kWall, [&](const Event& event) {
    const std::string_view name = model::lock_of(profile, event.stack);
    if (name.empty()) return;
    const model::Thread& thread = profile.threads[event.thread];
    if (std::exchange(indexed_thread, event.thread) != event.thread) {
      index = {};
      for (const model::Hold& hold : thread.holds) index.add(hold);
    }
    LockTimes& lock = locks[name];
    const double milliseconds = event.value / 1e6;
    // The lock's name and the system call would be the same in every waiter's stack.
    const uint32_t caller = profile.stacks[model::subject_of(profile, event.stack)].prefix;
    lock.total += milliseconds;
    lock.waiters[{fold(caller), thread.name}] += milliseconds;
    index.share(name, {event.time - milliseconds, event.time}, [&](uint32_t hold, double share) {
      lock.holders[hold == kNone ? std::pair(kNone, std::string_view())
                                 : std::pair(fold(thread.holds[hold].stack), thread.holds[hold].holder)] +=
          share;
    });
  });
  return locks;
}

// A deadlock is shown whole if any of its threads passes the filter.
std::vector<model::Deadlock> deadlocks_in(const Selection& selection) {
  const Profile& profile = selection.profile();
  std::vector<model::DeadlockLink> links;
  std::set<int32_t> passing;
  for (uint32_t index = 0; index < profile.threads.size(); ++index) {
    const model::Thread& thread = profile.threads[index];
    const auto tid = static_cast<int32_t>(std::strtol(thread.tid.c_str(), nullptr, 10));
    for (const model::Hold& hold : thread.holds) {
      if (!hold.is_deadlock) continue;
      links.push_back({tid, hold, model::place_of(profile, hold.stack)});
      if (selection.has_moment(index, std::clamp(selection.filter().from, hold.time.start, hold.time.end)))
        passing.insert(tid);
    }
  }
  std::vector<model::Deadlock> deadlocks = model::find_deadlocks(links);
  std::erase_if(deadlocks, [&](const model::Deadlock& cycle) {
    return std::ranges::none_of(cycle, [&](const auto& link) { return passing.contains(link.tid); });
  });
  return deadlocks;
}

std::string thread_list(const Names& threads) {
  if (threads.size() <= 2) return fmt::format("{}", fmt::join(threads, ", "));
  return fmt::format("{} and {} more", threads.front(), threads.size() - 1);
}

template <class Item>
std::span<const Item> at_most(const std::vector<Item>& items, size_t count) {
  return std::span(items).first(std::min(count, items.size()));
}

}  // namespace

Locks summarize_locks(const Selection& selection, bool whole_stacks, const Folding* folding) {
  const Profile& profile = selection.profile();
  Locks summary{{}, deadlocks_in(selection)};
  for (const auto& [name, times] : add_up_waits(selection, folding)) {
    summary.locks.push_back({name, times.total, merge_by_name(profile, times.waiters, whole_stacks),
                             merge_by_name(profile, times.holders, whole_stacks)});
  }
  std::ranges::stable_sort(summary.locks, std::greater(), &LockSummary::milliseconds);
  return summary;
}

void write_locks(Page& page, const Locks& locks, std::optional<size_t> top) {
  for (const model::Deadlock& deadlock : locks.deadlocks) {
    page.heading("Deadlock");
    for (const std::string& line : model::describe(deadlock)) page.paragraph(line, Style::kRed);
  }
  const auto shown = at_most(locks.locks, top.value_or(kUsualLocks));
  if (shown.empty()) return;
  std::vector<Row> rows;
  for (const LockSummary& lock : shown) {
    rows.push_back({{format_time(lock.milliseconds), "", "lock", "", std::string(lock.name)}, Style::kBold});
    for (const auto& [role, stacks] : {std::pair("waiter", &lock.waiters), {"holder", &lock.holders}}) {
      for (const LockSummary::Stack& stack : at_most(*stacks, top.value_or(kUsualStacks))) {
        add_stack_rows(
            rows,
            {{format_time(stack.milliseconds), format_percent(stack.milliseconds, lock.milliseconds), role,
              thread_list(stack.threads)}},
            stack.functions);
      }
    }
  }
  page.heading(shown.size() < locks.locks.size()
                   ? fmt::format("Locks ({} of {})", shown.size(), locks.locks.size())
                   : "Locks");
  page.table(
      {{"Waited"}, {"%"}, {"Role", Column::kText}, {"Thread", Column::kText}, {"Stack", Column::kName}},
      std::move(rows));
}

void write_locks(JsonOutput& json, const Profile& profile, const Locks& locks, size_t top) {
  const auto write_stack = [&](const LockSummary::Stack& stack) {
    json.texts("stack", stack.functions);
    json.number("ms", stack.milliseconds);
  };
  json.objects("locks", at_most(locks.locks, top), [&](const LockSummary& lock) {
    json.text("name", lock.name);
    json.number("ms", lock.milliseconds);
    json.objects("waiters", at_most(lock.waiters, top), write_stack);
    json.objects("holders", at_most(lock.holders, top), write_stack);
  });
  if (locks.deadlocks.empty()) return;
  json.objects("deadlocks", locks.deadlocks, [&](const model::Deadlock& deadlock) {
    const model::DeadlockLink* before = &deadlock.back();
    json.objects("cycle", deadlock, [&](const model::DeadlockLink& link) {
      json.text("thread", before->hold.holder);
      json.text("tid", std::to_string(link.tid));
      json.text("lock", link.hold.lock);
      json.texts("stack", names_of(profile, before->hold.stack));
      before = &link;
    });
  });
}

}  // namespace gyre::report
