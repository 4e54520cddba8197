#pragma once

#include <optional>
#include <span>

#include "profiler/agent/allocations/hash_index.h"
#include "profiler/buffer/allocation_record.h"

namespace gyre::agent::allocations {

// How many sampled blocks are live at the addresses that share each counter. Most calls of free() find a 0
// here, and look no further. A counter that has reached its top stays there.
inline constinit std::atomic<uint8_t> address_filter[1 << 16];

[[gnu::always_inline]] inline std::atomic<uint8_t>& filter_at(uintptr_t address) {
  return address_filter[address * 0x9e3779b97f4a7c15 >> 48];
}

inline void count_in_filter(uintptr_t address, int change) {
  std::atomic<uint8_t>& counter = filter_at(address);
  uint8_t count = counter.load(std::memory_order_relaxed);
  while (count != UINT8_MAX && !counter.compare_exchange_weak(count, count + change)) continue;
}

// Keeps a process's AllocationRecord, for any number of threads and signal handlers, none of which waits.
//
// It has the live blocks in private memory too. The child of a fork so gets them as they were at that
// instant, while the parent goes on changing the shared ones.
class Tracker {
 public:
  using Row = uint32_t;
  using Stack = std::span<const buffer::ProfileEntry>;

  explicit Tracker(uint64_t distance)
      : distance_(distance), rows_by_address_(distance == buffer::kEveryBlock ? 2 : 0) {}

  uint64_t distance() const { return distance_; }
  buffer::AllocationHeader& header() const { return record_->header(); }

  // Keeps `record` from now on. In the child of a fork, fills it from the parent's.
  void use(buffer::AllocationRecord& record);

  // Call some time before `add`, which then waits less for memory.
  void expect(uintptr_t address) const { rows_by_address_.prefetch(address); }
  void add(uintptr_t address, uint64_t size, Stack stack, uint32_t tid);

  // Call before the allocator has the block back, and can give its address to another thread. Then either
  // `restore` the block or `retire` it.
  std::optional<Row> take(uintptr_t address) {
    const Row row = take_row(address);
    return row == kNoRow ? std::nullopt : std::optional(row);
  }
  void restore(Row row);
  // `frame` is that of the wrapper that frees it, or null if that is not known.
  void retire(Row row, const void* frame);

 private:
  struct OwnRow {
    // The complement, so that no search for leaks takes it for a reference. 0 is a vacant row.
    std::atomic<uint64_t> hidden_address;
    // The size and the site. In a vacant row, the next vacant one plus one.
    std::atomic<uint64_t> contents;

    uint64_t size() const { return contents.load(std::memory_order_relaxed) >> 24; }
    uint32_t site() const { return contents.load(std::memory_order_relaxed) & 0xffffff; }
  };

  // An optional that a function returns stalls the CPU, as it is stored in two parts and loaded in one.
  static constexpr Row kNoRow = UINT32_MAX;
  Row take_row(uintptr_t address);

  uint32_t intern(Stack stack);
  std::optional<uint32_t> find_site(uint64_t hash) const;
  uint32_t add_site(Stack stack, size_t most_frames);
  size_t frames_allowed() const;
  std::optional<Row> claim_row();
  void vacate(Row row);
  void publish(Row row, int64_t time, uint32_t tid);
  void account_for_free(Row row, const void* frame);
  bool has_room_in_log(int64_t start) const;
  void add_to_site(Row row, uint64_t weight);
  void copy_sites(buffer::AllocationRecord& from);
  void change_filter(uintptr_t address, int change) const;

  const uint64_t distance_;
  buffer::AllocationRecord* record_ = nullptr;
  HashIndex rows_by_address_;
  HashIndex sites_by_hash_;
  buffer::GrowingArray<OwnRow, buffer::AllocationRecord::Blocks::kBytes / sizeof(buffer::BlockRow)> rows_;
  std::atomic<uint64_t> rows_used_ = 0;
  std::atomic<uint64_t> sites_used_ = 1;
  std::atomic<uint64_t> entries_used_ = 0;
  // A stack of vacant rows: a count of changes, against ABA, and the top row plus one.
  alignas(64) std::atomic<uint64_t> vacancies_ = 0;
};

}  // namespace gyre::agent::allocations
