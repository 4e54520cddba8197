#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <span>

#include "platform/cpu/architecture.h"
#include "platform/cpu/unwind_rule.h"

namespace gyre {

// A hash table of unwind rules by address. Any number of threads may read and write it, and none waits.
//
// A slot is two words: the rule, and the key mixed with the rule. A reader that catches a slot half written
// recovers a key that it was not looking for, which is simply a miss. Zeroed memory is an empty cache.
//
// A rule has a module's id. The check is released and acquired, so that a thread which finds the rule, and
// whoever reads that thread's sample, also sees the module's row.
class RuleCache {
 public:
  struct Slot {
    std::atomic<uint64_t> check;
    std::atomic<uint64_t> rule;
  };
  struct alignas(64) Bucket {
    Slot slots[4];
  };

  // The number of buckets is a power of two.
  constexpr explicit RuleCache(std::span<Bucket> buckets)
      : buckets_(buckets.data()), mask_(buckets.size() - 1) {}

  // A key holds the address, a bit for `interrupted`, and the low bits of an epoch. Moving to the next epoch
  // so invalidates every rule at once. The cache must be cleared when those bits wrap around.
  static constexpr int kEpochShift = cpu::kAddressBits + 1;
  static uint64_t key(uintptr_t ip, bool interrupted, uint64_t epoch) {
    return ip ^ (uint64_t{interrupted} << cpu::kAddressBits) ^ (epoch << kEpochShift);
  }

  // Returns the rule's bits, or 0. Returning the struct would make the compiler unpack and repack its fields.
  [[gnu::always_inline]] uint64_t find(uint64_t key) const {
    for (const Slot& slot : bucket(key).slots) {
      const uint64_t bits = slot.rule.load(std::memory_order_relaxed);
      if (slot.check.load(std::memory_order_acquire) == (key ^ mix(bits))) [[likely]]
        return bits;
    }
    return 0;
  }

  // Replaces any rule that the key has.
  void insert(uint64_t key, cpu::UnwindRule rule) {
    Slot* slots = bucket(key).slots;
    Slot* chosen = &slots[victim_.fetch_add(1, std::memory_order_relaxed) % 4];
    for (int i = 3; i >= 0; --i) {
      const uint64_t held =
          slots[i].check.load(std::memory_order_relaxed) ^ mix(slots[i].rule.load(std::memory_order_relaxed));
      if (held == 0 || held == key || (held ^ key) >> kEpochShift != 0) chosen = &slots[i];
      if (held == key) break;
    }
    const auto bits = std::bit_cast<uint64_t>(rule);
    chosen->rule.store(bits, std::memory_order_relaxed);
    chosen->check.store(key ^ mix(bits), std::memory_order_release);
  }

  void clear() {
    for (Bucket& bucket : std::span(buckets_, mask_ + 1)) {
      for (Slot& slot : bucket.slots) slot.check = slot.rule = 0;
    }
  }

 private:
  static uint64_t mix(uint64_t bits) { return std::rotl(bits * 0x9e3779b97f4a7c15, 32); }

  // Nearby addresses map to nearby buckets, so that a sample, which finds this memory cold, touches few
  // pages.
  Bucket& bucket(uint64_t key) const { return buckets_[((key >> 4) + (key >> 17)) & mask_]; }

  Bucket* buckets_;
  uint64_t mask_;
  std::atomic<uint32_t> victim_ = 0;
};

}  // namespace gyre
