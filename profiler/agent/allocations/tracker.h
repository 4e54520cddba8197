#pragma once

#include <optional>
#include <span>

#include "profiler/agent/allocations/hash_index.h"
#include "profiler/buffer/allocation_record.h"

namespace gyre::agent::allocations {

// A counting Bloom filter of the live sampled blocks: each counter says how many of their addresses hash to
// it. Most calls of free() find a 0 here, and skip the lookup. A counter that reaches 255 stays there.
inline constinit std::atomic<uint8_t> address_filter[1 << 16];

// Neighbouring blocks get neighbouring counters, so the filter takes little of the CPU's cache.
[[gnu::always_inline]] inline std::atomic<uint8_t>& filter_at(uintptr_t address) {
  return address_filter[static_cast<uint16_t>(address >> 4 ^ address >> 20)];
}

inline void count_in_filter(uintptr_t address, int change) {
  std::atomic<uint8_t>& counter = filter_at(address);
  uint8_t count = counter.load(std::memory_order_relaxed);
  while (count != UINT8_MAX && !counter.compare_exchange_weak(count, count + change)) continue;
}

class CallStack;

// Maintains a process's AllocationRecord. It is lock-free, for any number of threads and signal handlers.
//
// The live blocks are kept twice: in the shared record for the collector, and in private memory. The child of
// a fork needs them as they were at the fork, and only the private copy stays so while the parent runs on.
class Tracker {
 public:
  using Row = uint32_t;
  using Stack = std::span<const buffer::ProfileEntry>;

  explicit Tracker(uint64_t distance)
      : distance_(distance), rows_by_address_(distance == buffer::kEveryBlock ? 2 : 0) {}

  uint64_t distance() const { return distance_; }
  buffer::AllocationHeader& header() const { return record_->header(); }

  // Writes to `record` from now on. In the child of a fork, first copies the parent's sites and live blocks
  // into it.
  void use(buffer::AllocationRecord& record);

  // `frame` is the frame address of the allocating wrapper.
  void add(uintptr_t address, uint64_t size, const void* frame);
  void add(uintptr_t address, uint64_t size, Stack stack, uint32_t tid) {
    add_at(intern(stack), address, size, tid);
  }

  // Removes a block from the index, if it was sampled. Call this before the allocator frees the block, since
  // another thread may then get the same address. Afterwards `retire` the block, or `restore` it if a realloc
  // has failed.
  std::optional<Row> take(uintptr_t address) {
    const Row row = take_row(address);
    return row == kNoRow ? std::nullopt : std::optional(row);
  }
  void restore(Row row);
  // Records the block as freed. `frame` is the frame address of the freeing wrapper, or null if that is not
  // known.
  void retire(Row row, const void* frame);

 private:
  struct OwnRow {
    // The address is inverted, so that no leak checker takes it for a reference to the block. 0 marks a
    // vacant row.
    std::atomic<uint64_t> hidden_address;
    // The block's size and site. A vacant row holds the number of the next vacant row plus one.
    std::atomic<uint64_t> contents;

    uint64_t size() const { return contents.load(std::memory_order_relaxed) >> 24; }
    uint32_t site() const { return contents.load(std::memory_order_relaxed) & 0xffffff; }
  };

  // `take_row` returns this in place of an empty optional. A returned optional is stored in two parts and
  // loaded in one, which stalls the CPU.
  static constexpr Row kNoRow = UINT32_MAX;
  Row take_row(uintptr_t address);

  void add_at(uint32_t site, uintptr_t address, uint64_t size, uint32_t tid);
  uint32_t site_of(const CallStack& stack);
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
  // The head of the free list of rows: a count of changes against the ABA problem, and the first row's number
  // plus one.
  alignas(64) std::atomic<uint64_t> vacancies_ = 0;
};

}  // namespace gyre::agent::allocations
