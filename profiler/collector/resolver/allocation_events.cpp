#include "profiler/collector/resolver/allocation_events.h"

#include <absl/container/flat_hash_set.h>

namespace gyre::collector {
namespace {

constexpr size_t kLifetimesInFile = 200'000;
constexpr size_t kFewestLifetimes = 100;

bool has_exec(const ProcessInfo& process, const Window& window) {
  return process.replaced && process.end <= window.to;
}

// What came through the fork before an exec is of no interest.
bool is_written(const Lifetime& lifetime, const ProcessInfo& process, const Window& window) {
  return lifetime.start <= window.to && lifetime.end > window.from &&
         !(has_exec(process, window) && lifetime.start == Lifetime::kInherited);
}

std::vector<Lifetime> lifetimes_in_window(const ProcessInfo& process, const Window& window, size_t budget) {
  const Landmarks landmarks{window.from, process.allocations->peak_time, window.to};
  Lifetimes chosen(budget);
  for (Lifetime lifetime : process.allocations->lifetimes) {
    if (!is_written(lifetime, process, window)) continue;
    // An exec frees everything.
    if (has_exec(process, window))
      lifetime.end = std::min(lifetime.end, std::max(process.end, lifetime.start));
    if (lifetime.end > window.to) lifetime.end = lifetime.is_turnover() ? window.to : Lifetime::kLive;
    chosen.add(lifetime, landmarks);
  }
  sample_by_bytes(chosen.all(), budget);
  return std::move(chosen.all());
}

}  // namespace

size_t allocation_budget(const Snapshot& snapshot) {
  std::vector<size_t> counts;
  for (const Snapshot::Process& process : snapshot.processes) {
    if (!process.info.allocations) continue;
    counts.push_back(std::ranges::count_if(
        process.info.allocations->lifetimes,
        [&](const Lifetime& lifetime) { return is_written(lifetime, process.info, snapshot.window); }));
  }
  std::ranges::sort(counts);
  size_t left = kLifetimesInFile;
  for (size_t i = 0; i < counts.size(); left -= counts[i++]) {
    const size_t fair_share = left / (counts.size() - i);
    if (counts[i] > fair_share) return std::max(fair_share, kFewestLifetimes);
  }
  return kLifetimesInFile;
}

bool has_allocations(const ProcessInfo& process) {
  return process.allocations &&
         std::ranges::any_of(process.allocations->lifetimes,
                             [](const Lifetime& lifetime) { return lifetime.start != Lifetime::kInherited; });
}

AllocationEvents::AllocationEvents(const ProcessInfo& process, const Window& window, size_t budget) {
  if (!process.allocations) return;
  lifetimes = lifetimes_in_window(process, window, budget);
  for (uint32_t index = 0; index < lifetimes.size(); ++index) {
    const Lifetime& lifetime = lifetimes[index];
    if (lifetime.is_turnover()) {
      events.push_back({lifetime.end, Event::kTurnover, index});
      continue;
    }
    events.push_back({lifetime.start, Event::kAllocation, index});
    if (lifetime.end != Lifetime::kLive) events.push_back({lifetime.end, Event::kFree, index});
  }
  std::ranges::sort(events);

  // Readers pair a free with its block by the address.
  absl::flat_hash_set<uint64_t> live;
  uint64_t spare_address = 0;
  for (const auto& [time, kind, index] : events) {
    uint64_t& address = lifetimes[index].address;
    while (kind == Event::kAllocation && !live.insert(address).second) address = ++spare_address;
    if (kind == Event::kFree) live.erase(address);
  }
}

}  // namespace gyre::collector
