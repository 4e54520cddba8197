#include "profiler/collector/resolver/allocation_totals.h"

#include "profiler/formats/pprof/encoder.h"

namespace gyre::collector {

void AllocationTotals::add(const ProcessInfo& process) {
  if (!process.allocations || process.allocations->growth.empty()) return;
  {
    const std::lock_guard lock(pending_mutex_);
    pending_.push_back(process);
  }
  worker_.submit([this] {
    const std::lock_guard lock(mutex_);
    try {
      add_pending();
    } catch (const std::bad_alloc&) {
      resolver_.forget_caches();  // The totals miss the rest of this growth, and still never fall.
    }
  });
}

void AllocationTotals::add_pending() {
  std::unique_lock lock(pending_mutex_);
  const std::deque<ProcessInfo> processes = std::exchange(pending_, {});
  lock.unlock();
  for (const ProcessInfo& process : processes) {
    const Segment& segment = process.allocations->stacks;
    for (const Lifetime& growth : process.allocations->growth) {
      if (profile_.stacks.size() >= most_stacks_) resolver_.stop_growing("[further stacks]");
      const uint32_t node = caller_of_allocator(segment, growth.stack);
      totals_[process.name]
             [resolver_.resolve(segment, node, process.generated_code.get(), growth.end).index] += growth;
    }
  }
  resolver_.forget_caches();
}

void AllocationTotals::write(pprof::Encoder& encoder) {
  const std::lock_guard lock(mutex_);
  add_pending();
  encoder.use(profile_);
  for (const auto& [process, stacks] : totals_) {
    for (const auto& [stack, blocks] : stacks)
      encoder.add_sample(stack, std::array<double, 4>{blocks.count, blocks.bytes}, {process});
  }
}

}  // namespace gyre::collector
