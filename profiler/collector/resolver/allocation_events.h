#pragma once

#include "profiler/collector/history/allocations.h"
#include "profiler/collector/history/history.h"

namespace gyre::collector {

// How many lifetimes each process of a file may have. Firefox Profiler must hold it in one string.
size_t allocation_budget(const Snapshot& snapshot);

// Whether the process allocated anything itself.
bool has_allocations(const ProcessInfo& process);

// The allocations and frees of one process that belong in a window.
struct AllocationEvents {
  struct Event {
    // The order of those at one instant. Blocks that begin and end there are live together.
    enum Kind : uint8_t { kAllocation, kFree, kTurnover };

    int64_t time;
    Kind kind;
    uint32_t lifetime;

    auto operator<=>(const Event&) const = default;
  };

  AllocationEvents() = default;
  AllocationEvents(const ProcessInfo& process, const Window& window, size_t budget);

  std::vector<Lifetime> lifetimes;  // no two that are live together have one address
  std::vector<Event> events;        // in order of time
};

}  // namespace gyre::collector
