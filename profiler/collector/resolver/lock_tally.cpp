#include "profiler/collector/resolver/lock_tally.h"

#include <fmt/format.h>

#include <algorithm>

namespace gyre::collector {
namespace {

constexpr size_t kMostLocks = 3;
constexpr double kLeastLockMs = 20;
constexpr double kLeastHolderShare = 0.15;

std::string shortened(std::string_view name) {
  constexpr size_t kLongestName = 100;
  return name.size() > kLongestName ? fmt::format("{}...", name.substr(0, kLongestName)) : std::string(name);
}

// The keys of a map with their weights, the heaviest first.
template <class Map, class Weigh = std::identity>
auto ranked(const Map& map, Weigh weigh = {}) {
  std::vector<std::pair<double, typename Map::key_type>> entries;
  entries.reserve(map.size());
  for (const auto& [key, value] : map) entries.emplace_back(std::invoke(weigh, value), key);
  std::ranges::sort(entries, std::greater());
  return entries;
}

}  // namespace

void LockTally::add_part(const model::Profile& profile, const model::Thread& part) {
  if (std::exchange(tid_, part.tid) != part.tid) reader_ = {};
  for (const model::Hold& hold : part.holds) {
    if (hold.is_deadlock) links_.push_back({std::stoi(part.tid), hold, model::place_of(profile, hold.stack)});
  }
  reader_.read(profile, part, [&](const model::LockWaitReader::Wait& wait) {
    Lock& lock = locks_[wait.lock];
    lock.milliseconds += wait.time.end - wait.time.start;
    lock.waiters[wait.place] += wait.time.end - wait.time.start;
    for (const auto& [holder, milliseconds] : wait.holders)
      lock.holders[{holder.place, holder.caller}] += milliseconds;
  });
}

std::vector<std::string> LockTally::describe() const {
  std::vector<std::string> lines;
  for (const model::Deadlock& deadlock : model::find_deadlocks(links_)) {
    lines.emplace_back("deadlock:");
    for (const std::string& line : model::describe(deadlock)) lines.push_back("  " + line);
  }
  auto locks = ranked(locks_, &Lock::milliseconds);
  locks.resize(std::min(locks.size(), kMostLocks));
  for (const auto& [total, name] : locks) {
    if (total < std::max(kLeastLockMs, locks.front().first / 20)) break;
    const Lock& lock = locks_.at(name);
    lines.push_back(fmt::format("lock: {:.2f} s of waits for {}", total / 1000, name));
    const auto [waited, waiter] = ranked(lock.waiters).front();
    lines.push_back(fmt::format("  {:3.0f}% waited in {}", 100 * waited / total, shortened(waiter)));
    const auto holders = ranked(lock.holders);
    for (const auto& [time, holder] : holders) {
      if (time < std::min(kLeastHolderShare * total, holders.front().first)) break;
      const auto [place, caller] = holder;
      lines.push_back(fmt::format("  {:3.0f}% held {}{}{}{}", 100 * time / total,
                                  place.empty() ? "in an unknown place" : "in ", shortened(place),
                                  caller.empty() ? "" : ", called from ", shortened(caller)));
    }
  }
  return lines;
}

}  // namespace gyre::collector
