#pragma once

#include <sys/mman.h>

#include <atomic>
#include <cstdint>

#include "platform/signal_safe/syscall.h"

namespace gyre::agent::allocations {

// Row numbers by key, for any number of threads and signal handlers, none of which waits.
//
// Nothing is ever rehashed. A key has one bucket in each of a series of tables, each four times the last,
// and lies in the first that had room. Zeroed memory is an empty index.
class HashIndex {
 public:
  // A part of the key, and the row plus one. Storing 0 removes it.
  using Slot = std::atomic<uint64_t>;

  static uint32_t row_of(const Slot& slot) { return slot.load(std::memory_order_relaxed) - 1; }

  // The slot of the row for which `has_key(row)`, or null.
  template <class HasKey>
  Slot* find(uint64_t key, HasKey has_key) const {
    for (int level = 0; level < kLevels; ++level) {
      Bucket* table = tables_[level].load(std::memory_order_acquire);
      if (table == nullptr) break;
      for (Slot& slot : table[place_of(key, level)].slots) {
        const uint64_t word = slot.load(std::memory_order_acquire);
        if (word >> 32 == tag_of(key) && has_key(static_cast<uint32_t>(word) - 1)) return &slot;
      }
    }
    return nullptr;
  }

  // False if there is no memory.
  bool insert(uint64_t key, uint32_t row) {
    const uint64_t word = uint64_t{tag_of(key)} << 32 | (row + 1);
    for (int level = 0; level < kLevels; ++level) {
      Bucket* table = tables_[level].load(std::memory_order_acquire);
      if (table == nullptr && (table = map_table(level)) == nullptr) break;
      for (Slot& slot : table[place_of(key, level)].slots) {
        uint64_t vacant = 0;
        if (slot.load(std::memory_order_relaxed) == 0 && slot.compare_exchange_strong(vacant, word))
          return true;
      }
    }
    return false;
  }

 private:
  struct Bucket {
    Slot slots[8];
  };
  static constexpr int kLevels = 9;

  static size_t buckets_in(int level) { return size_t{1024} << 2 * level; }
  // Never 0, and a slot never looks like a pointer to a heap snapshot.
  static uint32_t tag_of(uint64_t key) { return static_cast<uint32_t>(key >> 3 ^ key >> 34) | 1U << 31; }
  // Addresses in one page get neighbouring buckets, which spares the caches.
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

  std::atomic<Bucket*> tables_[kLevels] = {};
};

}  // namespace gyre::agent::allocations
