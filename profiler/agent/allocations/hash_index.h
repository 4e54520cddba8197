#pragma once

#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <span>

#include "platform/signal_safe/syscall.h"

namespace gyre::agent::allocations {

// A lock-free hash table from keys to row numbers, for any number of threads and signal handlers.
//
// It grows without rehashing. It is a series of tables, each four times as large as the last. A key has one
// bucket in each table, and is stored in the first of them that has room. A search ends at the first bucket
// that has never overflowed.
class HashIndex {
 public:
  // Holds 32 bits of the key, and the row number plus one. Storing 0 removes the entry.
  using Slot = std::atomic<uint64_t>;

  // The table of level 0 has 64 KiB. A higher `first_level` skips the small tables.
  constexpr explicit HashIndex(int first_level = 0) : first_level_(first_level) {}

  static uint32_t row_of(const Slot& slot) { return slot.load(std::memory_order_relaxed) - 1; }

  // The slot of the row for which `has_key(row)` is true, or null. A slot holds only part of a key, so the
  // caller compares the whole.
  template <class HasKey>
  Slot* find(uint64_t key, HasKey has_key) const {
    for (int level = first_level_; level < kLevels; ++level) {
      Bucket* table = tables_[level].load(std::memory_order_acquire);
      if (table == nullptr) break;
      Bucket& bucket = table[place_of(key, level)];
      for (Slot& slot : std::span(bucket.slots, bucket.slots_used.load(std::memory_order_acquire))) {
        const uint64_t word = slot.load(std::memory_order_acquire);
        if (word >> 32 == tag_of(key) && has_key(static_cast<uint32_t>(word) - 1)) return &slot;
      }
      if (!bucket.has_overflowed.load(std::memory_order_acquire)) break;
    }
    return nullptr;
  }

  void prefetch(uint64_t key) const {
    if (const Bucket* table = tables_[first_level_].load(std::memory_order_relaxed))
      __builtin_prefetch(&table[place_of(key, first_level_)], 1);
  }

  // False if there is no memory.
  bool insert(uint64_t key, uint32_t row) {
    const uint64_t word = uint64_t{tag_of(key)} << 32 | (row + 1);
    for (int level = first_level_; level < kLevels; ++level) {
      Bucket* table = tables_[level].load(std::memory_order_acquire);
      if (table == nullptr && (table = map_table(level)) == nullptr) break;
      if (table[place_of(key, level)].put(word)) return true;
    }
    return false;
  }

 private:
  struct Bucket {
    Slot slots[7];
    // The most slots that have ever been in use. A search looks at no others.
    std::atomic<uint8_t> slots_used;
    std::atomic<bool> has_overflowed;

    bool put(uint64_t word) {
      for (size_t index = 0; index < std::size(slots); ++index) {
        uint64_t vacant = 0;
        if (slots[index].load(std::memory_order_relaxed) != 0 ||
            !slots[index].compare_exchange_strong(vacant, word))
          continue;
        uint8_t used = slots_used.load();
        while (used <= index && !slots_used.compare_exchange_weak(used, index + 1)) continue;
        return true;
      }
      has_overflowed.store(true, std::memory_order_release);
      return false;
    }
  };
  static_assert(sizeof(Bucket) == 64);
  static constexpr int kLevels = 9;

  static size_t buckets_in(int level) { return size_t{1024} << 2 * level; }
  // The top bit is set, so that a used slot is never 0, and a heap snapshot never takes one for a pointer.
  static uint32_t tag_of(uint64_t key) { return static_cast<uint32_t>(key >> 3 ^ key >> 34) | 1U << 31; }
  // Addresses in the same page get neighbouring buckets, which saves cache misses.
  static size_t place_of(uint64_t key, int level) {
    return (((key >> 12) * 0x9e3779b97f4a7c15 >> 36) + (key >> 5)) & (buckets_in(level) - 1);
  }

  [[gnu::noinline]] Bucket* map_table(int level) {
    const size_t size = buckets_in(level) * sizeof(Bucket);
    auto* table = reinterpret_cast<Bucket*>(
        sys::map(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE));
    Bucket* earlier = nullptr;
    if (table == nullptr || tables_[level].compare_exchange_strong(earlier, table)) return table;
    sys::call(SYS_munmap, table, size);
    return earlier;
  }

  int first_level_;
  std::atomic<Bucket*> tables_[kLevels] = {};
};

}  // namespace gyre::agent::allocations
