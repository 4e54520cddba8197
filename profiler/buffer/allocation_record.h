#pragma once

#include "profiler/buffer/byte_sampling.h"
#include "profiler/buffer/growing_array.h"
#include "profiler/buffer/record_ring.h"

namespace gyre::buffer {

// A sampled block that is live. `address` is stored last and cleared first, and 0 is a vacant row.
struct BlockRow {
  std::atomic<uint64_t> address;
  std::atomic<uint64_t> size;
  std::atomic<int64_t> time;  // 0 if it came from the parent of a fork
  std::atomic<uint32_t> site;
  std::atomic<uint32_t> tid;
};

// What sampled blocks stand for.
struct Tally {
  static constexpr uint64_t kOneBlock = 1024;

  std::atomic<uint64_t> bytes;
  std::atomic<uint64_t> blocks;  // in units of 1 / kOneBlock
};

// A stack that has allocated or freed a block. Row 0 has no frames, and stands for those that found no room.
struct SiteRow {
  uint64_t hash;
  uint32_t first_entry;
  uint32_t entry_count;
  // Its blocks that were freed and are not in the log, less those from before the window. It only grows.
  Tally unlogged;
  // Those of them, and of the ones from before, that were live at `peak_time`. That may be an earlier peak.
  Tally at_peak;
  std::atomic<int64_t> peak_time;
  std::atomic<uint32_t> last_tid;
};

// The body of a record of the log: a block's whole life. The record's thread is the one that allocated it.
struct FreedBlock {
  uint64_t address;
  uint64_t size;
  int64_t start;
  int64_t end;
  uint32_t site;
  uint32_t freeing_site;
};

struct AllocationHeader {
  enum Coverage : uint32_t { kUnknown, kFromStart, kFromAttach, kAllocatorInProgram };

  // Written by the collector.
  std::atomic<uint64_t> log_consumed;
  std::atomic<int64_t> last_poll;
  // Blocks that are younger than the last poll are logged only until the log gets this far.
  std::atomic<uint64_t> allowance;
  std::atomic<int64_t> window_start;  // of the next file, if the process was there by then

  // Written by the process.
  std::atomic<Coverage> coverage;
  std::atomic<uint32_t> blocks_used;
  std::atomic<uint32_t> sites_used;
  std::atomic<bool> has_new_unlogged;  // cleared by the collector
  std::atomic<bool> ran_out_of_room;
  std::atomic<bool> has_shortened_stacks;
  // Processes that have blocks in common through fork are a family. Its first has the generation 0.
  std::atomic<uint64_t> family;
  std::atomic<uint32_t> generation;
  alignas(64) std::atomic<int64_t> live_bytes;
  // The most that was live just before a free. The collector clears it when a new file begins.
  std::atomic<int64_t> peak_bytes;
  std::atomic<int64_t> peak_time;
  RingHead log;
};

// What a process knows of its allocations, in a sparse sealed memfd that the collector can still read after
// SIGKILL. Every sampled block is in exactly one place:
//
//   while it is live       a row of `blocks`
//   once it is freed       a record of the log, or, if they come faster than the collector takes them, the
//                          totals of its site
//
// So however far the collector falls behind, it loses only times and addresses: it sees no leak that is
// none, and misses no byte. The process can scribble on all of this, so the collector checks what it reads.
class AllocationRecord {
 public:
  using Blocks = GrowingArray<BlockRow, size_t{1} << 28>;
  using Sites = GrowingArray<SiteRow, size_t{1} << 21>;
  using Entries = GrowingArray<ProfileEntry, size_t{1} << 24>;

  static constexpr uint64_t kLargestSize = (uint64_t{1} << 40) - 1;
  static constexpr size_t kLogRecordWords = sizeof(FreedBlock) / 8 + RecordRing::kOverhead;
  static constexpr uint64_t kFullAllowance = 100'000 * kLogRecordWords;
  static constexpr size_t kHeaderBytes = 64 << 10;
  static constexpr size_t kLargestLog = 8 << 20;
  static constexpr size_t kBlocksAt = kHeaderBytes + kLargestLog;
  static constexpr size_t kSitesAt = kBlocksAt + Blocks::kBytes;
  static constexpr size_t kFileBytes = kSitesAt + Sites::kBytes + Entries::kBytes;

  // What the record uses stays resident, and sparse samples need little.
  static constexpr bool is_dense(uint64_t distance) { return distance < (64 << 10); }
  static constexpr size_t room_for_stacks(uint64_t distance) {
    return is_dense(distance) ? Entries::kBytes : 16 << 20;
  }

  // Whether or not it succeeds, the caller lets go of what `for_each_mapping` lists.
  bool map(int file, uint64_t distance);

  template <class Visit>
  void for_each_mapping(Visit visit) const {
    if (header_ != nullptr) visit(reinterpret_cast<char*>(header_), kHeaderBytes + 8 * log_.capacity());
    blocks.for_each_mapping(visit);
    sites.for_each_mapping(visit);
    entries.for_each_mapping(visit);
  }
  void unmap() const;

  AllocationHeader& header() const { return *header_; }
  const RecordRing& log() const { return log_; }

  Blocks blocks;
  Sites sites;
  Entries entries;  // the sites' stacks

 private:
  AllocationHeader* header_ = nullptr;
  RecordRing log_;
};

}  // namespace gyre::buffer
