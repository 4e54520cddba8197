#pragma once

#include "profiler/agent/sampling/stack_capture.h"

namespace gyre::agent {

// The sites at which one thread has lately called the allocator, found without a walk of its stack. Zeroed
// memory is an empty memo.
class SiteMemo {
 public:
  struct Site {
    uint32_t index;
    uint64_t hash;  // of its stack, which shows whether the index is of the present record
  };

  // Null if the memo has none.
  const Site* find(const ThreadState& thread, const cpu::FrameState& caller) const {
    const uint32_t tag = tag_of(caller);
    for (size_t way = first_way(tag); way < first_way(tag) + kWays; ++way) {
      if (tags_[way] == tag && is_on_trail(thread, caller, entries_[way].trail)) return &entries_[way].site;
    }
    return nullptr;
  }

  // `frames` have just been captured. This walks them again.
  void keep(const ThreadState& thread, const cpu::FrameState& caller,
            std::span<const buffer::ProfileEntry> frames, Site site) {
    const uint32_t tag = tag_of(caller);
    const auto ways = std::span(tags_).subspan(first_way(tag), kWays);
    const size_t vacant = std::ranges::find(ways, 0) - ways.begin();
    const size_t way = first_way(tag) + (vacant < kWays ? vacant : ++evictions_ % kWays);
    // Another thread may fork at any moment, and a thread of the child then inherits this memo.
    tags_[way] = 0;
    std::atomic_thread_fence(std::memory_order_release);
    entries_[way].site = site;
    if (!trace_stack(thread, caller, frames, entries_[way].trail)) return;
    std::atomic_thread_fence(std::memory_order_release);
    tags_[way] = tag;
  }

 private:
  static constexpr size_t kWays = 4;
  static constexpr size_t kEntries = 256;

  struct Entry {
    Site site;
    StackTrail trail;
  };

  // Never 0, which marks a vacant entry.
  static uint32_t tag_of(const cpu::FrameState& caller) {
    return (caller.ip ^ caller.sp << 20) * 0x9e3779b97f4a7c15 >> 32 | 1;
  }
  static size_t first_way(uint32_t tag) { return (tag >> 16) % (kEntries / kWays) * kWays; }

  uint32_t evictions_;
  uint32_t tags_[kEntries];
  Entry entries_[kEntries];
};

}  // namespace gyre::agent
