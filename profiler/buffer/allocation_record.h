#pragma once

#include <optional>

#include "profiler/buffer/byte_sampling.h"
#include "profiler/buffer/growing_array.h"
#include "profiler/buffer/record_ring.h"

namespace gyre::buffer {

// A sampled block that has not been freed. An `address` of 0 marks a vacant row.
//
// The collector reads a row while the process may clear it and fill it again, often with the same address.
// So it reads the address and the time before and after the rest, and those two are written last. Every store
// releases and every load acquires: whoever sees one word of a new block also sees that the old one is gone.
struct BlockRow {
  struct Block {
    uint64_t address;
    uint64_t size;
    int64_t time;
    uint32_t site;
    uint32_t tid;
  };

  void fill(const Block& block) {
    size.store(block.size, std::memory_order_release);
    site.store(block.site, std::memory_order_release);
    tid.store(block.tid, std::memory_order_release);
    time.store(block.time, std::memory_order_release);
    address.store(block.address, std::memory_order_release);
  }
  void clear() { address.store(0, std::memory_order_release); }

  // Empty if the row is vacant, or has changed meanwhile.
  std::optional<Block> read() const {
    Block block{};
    block.address = address.load(std::memory_order_acquire);
    if (block.address == 0) return std::nullopt;
    block.time = time.load(std::memory_order_acquire);
    block.size = size.load(std::memory_order_acquire);
    block.site = site.load(std::memory_order_acquire);
    block.tid = tid.load(std::memory_order_acquire);
    if (address.load(std::memory_order_acquire) != block.address) return std::nullopt;
    if (time.load(std::memory_order_acquire) != block.time) return std::nullopt;
    return block;
  }

  std::atomic<uint64_t> address;
  std::atomic<uint64_t> size;
  std::atomic<int64_t> time;  // of its allocation; 0 if it was inherited through a fork
  std::atomic<uint32_t> site;
  std::atomic<uint32_t> tid;
};

// An estimate of all the bytes and blocks that some sampled blocks stand for.
struct Tally {
  static constexpr uint64_t kOneBlock = 1024;

  // Sequentially consistent, for AllocationHeader::note_unlogged.
  void add(uint64_t more_bytes, uint64_t more_blocks) {
    bytes.fetch_add(more_bytes);
    blocks.fetch_add(more_blocks);
  }

  std::atomic<uint64_t> bytes;
  std::atomic<uint64_t> blocks;  // in units of 1 / kOneBlock
};

// A site: a call stack that has allocated or freed a block. Row 0 has no frames, and stands for all stacks
// that there was no room for.
struct SiteRow {
  uint64_t hash;
  uint32_t first_entry;
  uint32_t entry_count;
  // The site's freed blocks that the log had no room for, except those allocated before `window_start`. It
  // only grows.
  Tally unlogged;
  // The site's unlogged freed blocks, of any age, that were live at `peak_time`. If the process has reached a
  // higher peak since then, this is out of date.
  Tally at_peak;
  std::atomic<int64_t> peak_time;
  std::atomic<uint32_t> last_tid;
};

// The body of a record in the log, which describes a block's whole life. The record's thread is the one that
// allocated the block.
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
  // Of a language's runtime: see runtimes::Language.
  enum Pools : uint8_t { kNoPools, kPoolsSeen, kPoolsHidden };

  // Call after adding to a site's totals. The collector clears the flag and then reads the totals. As in
  // Dekker's algorithm, either it sees the addition or this sees the flag cleared.
  void note_unlogged() {
    if (!has_new_unlogged.load()) has_new_unlogged = true;
  }

  // Written by the collector.
  std::atomic<uint64_t> log_consumed;
  std::atomic<int64_t> last_poll;
  // A block that was allocated after `last_poll` is logged only while the log's position is below this.
  std::atomic<uint64_t> allowance;
  std::atomic<int64_t> window_start;  // when the next profile's window begins, if the process existed then

  // Written by the process.
  std::atomic<Coverage> coverage;
  std::atomic<uint32_t> blocks_used;
  std::atomic<uint32_t> sites_used;
  std::atomic<bool> has_new_unlogged;  // cleared by the collector
  std::atomic<bool> ran_out_of_room;
  std::atomic<bool> has_shortened_stacks;
  std::atomic<Pools> pools;
  // Processes that share blocks through fork have the same `family`. `generation` counts the forks since the
  // first of them.
  std::atomic<uint64_t> family;
  std::atomic<uint32_t> generation;
  // After the recording has ended, no block is added, but one that is freed still leaves its row.
  std::atomic<bool> outlasts_recording;
  alignas(64) std::atomic<int64_t> live_bytes;
  // The highest value of `live_bytes`, as seen just before each free. The collector clears it when it begins
  // a new profile.
  std::atomic<int64_t> peak_bytes;
  std::atomic<int64_t> peak_time;
  RingHead log;
};

// A process's sampled allocations, in a sparse sealed memfd that the collector can still read after SIGKILL.
// Every sampled block is in exactly one place:
//
//   while it is live       a row of `blocks`
//   once it is freed       a record of the log, or, if they come faster than the collector takes them, the
//                          totals of its site
//
// So a collector that falls behind loses only times and addresses. It reports no false leak, and misses no
// byte. The process can corrupt any of this memory, so the collector checks what it reads.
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

  // The pages that the record has used stay resident, so a large sampling distance gets a smaller log and
  // less room for stacks.
  static constexpr bool is_dense(uint64_t distance) { return distance < (64 << 10); }
  static constexpr size_t room_for_stacks(uint64_t distance) {
    return is_dense(distance) ? Entries::kBytes : 16 << 20;
  }

  // Maps the record from `file`. Even after a failure, the caller must release the mappings that
  // `for_each_mapping` lists.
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
