#include "profiler/collector/streamer/allocation_markers.h"

#include <absl/container/flat_hash_set.h>

namespace gyre::collector {
namespace {

constexpr size_t kLifetimesInFile = 200'000;
constexpr size_t kFewestLifetimes = 100;

struct Event {
  // At one instant. Blocks that begin and end there are live together.
  enum Kind : uint8_t { kAllocation, kFree, kTurnover };

  int64_t time;
  Kind kind;
  uint32_t lifetime;

  auto operator<=>(const Event&) const = default;
};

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

std::vector<Event> events_of(const std::vector<Lifetime>& lifetimes) {
  std::vector<Event> events;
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
  return events;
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

uint32_t caller_of_allocator(const Segment& segment, uint32_t stack) {
  while (stack != kNone && segment.stacks[stack].first != kNone) {
    const Frame& leaf = segment.frames[segment.stacks[stack].second];
    if (leaf.kind != Frame::kNative) break;
    const std::string& name = segment.modules[leaf.owner]->functions_at(leaf.value).front().function;
    if (!name.starts_with("operator new") && !name.starts_with("operator delete")) break;
    stack = segment.stacks[stack].first;
  }
  return stack;
}

void write_allocation_owner(gecko::Writer& json, const ProcessInfo& process) {
  if (!process.allocations) return;
  json.member("gyreProcess", process.serial);
  json.member("gyreFamily", process.allocations->family);
  json.member("gyreGeneration", process.allocations->generation);
}

void write_allocation_markers(gecko::Writer& json, const RowPlan& plan, const ProcessInfo& process,
                              size_t budget, ThreadTables& tables) {
  if (!process.allocations) return;
  const Segment& segment = process.allocations->stacks;
  std::vector<Lifetime> lifetimes = lifetimes_in_window(process, plan.window, budget);
  const uint32_t name = tables.string("Native allocation");
  const auto write = [&](const Lifetime& lifetime, int64_t time, bool is_free) {
    const gecko::Milliseconds when = plan.since_start(std::max(time, process.start));
    const uint32_t stack = caller_of_allocator(segment, is_free ? lifetime.freeing_stack : lifetime.stack);
    json.array([&] {
      json.value(name);
      json.value(when);
      json.value(nullptr);
      json.value(0);  // an instant
      json.value(uint32_t{kOther});
      json.object([&] {
        json.member("type", "Native allocation");
        json.member("size", static_cast<int64_t>(lifetime.bytes) * (is_free ? -1 : 1));
        json.member("gyreCount", std::round(lifetime.count * 1000) / 1000);
        json.member("memoryAddress", lifetime.address);
        json.member("threadId", lifetime.tid);
        if (!is_free && !lifetime.is_turnover() && lifetime.start <= plan.window.from)
          json.member("gyreFrom", lifetime.start == Lifetime::kInherited ? "parent" : "earlier");
        if (stack == kNone) return;
        json.key("stack").object([&] {
          json.key("samples").table({"stack", "time"},
                                    [&] { json.row(tables.stack(segment, stack, time).index, when); });
        });
      });
    });
  };
  // Readers pair a free with its block by the address, so no two live blocks may share one.
  absl::flat_hash_set<uint64_t> live;
  uint64_t spare_address = 0;
  for (const auto& [time, kind, index] : events_of(lifetimes)) {
    Lifetime& lifetime = lifetimes[index];
    while (kind == Event::kAllocation && !live.insert(lifetime.address).second)
      lifetime.address = ++spare_address;
    if (kind == Event::kFree) live.erase(lifetime.address);
    if (kind != Event::kFree) write(lifetime, time, false);
    if (kind != Event::kAllocation) write(lifetime, time, true);
  }
}

}  // namespace gyre::collector
