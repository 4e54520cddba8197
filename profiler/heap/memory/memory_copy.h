#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "platform/cpu/architecture.h"
#include "platform/process/proc.h"
#include "profiler/symbols/base/range_map.h"

namespace gyre::heap {

using symbols::AddressRange;

inline constexpr uint64_t kWord = sizeof(uint64_t);
inline const uint64_t kPage = cpu::page_size();

constexpr uint64_t align_up(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

// Memory that belongs to no file: the heaps, the stacks, and what the program maps for itself.
inline bool is_anonymous(const proc::Mapping& mapping) { return mapping.inode == 0 && !mapping.shared; }

// `next` is the mapping after it, or null.
bool may_hold_pointers(const proc::Mapping& mapping, const proc::Mapping* next);

// The pages that another process has written to, as they were at one moment. Only those can hold a pointer
// into its heap. All others read as zero here, and are never touched there.
class MemoryCopy {
 public:
  // Memory that a core file has at `offset`.
  struct Saved {
    AddressRange range;
    uint64_t offset;
    bool is_anonymous;  // so that a page of zeros need not be kept
  };

  MemoryCopy() = default;
  MemoryCopy(const MemoryCopy&) = delete;
  MemoryCopy& operator=(const MemoryCopy&) = delete;
  ~MemoryCopy();

  // Makes room for a copy, which takes longer than the copy does and needs no pause. Throws an Error if
  // the machine cannot spare that much memory.
  void prepare(pid_t tid, const std::vector<proc::Mapping>& mappings);
  void take(pid_t tid, const std::vector<proc::Mapping>& mappings);

  // `saved` is in order of address. Throws an Error if the file cannot be read.
  void load(int file, std::span<const Saved> saved);

  bool has(uint64_t address) const { return run_at(address) != nullptr; }

  // The aligned word that holds `address`.
  uint64_t word(uint64_t address) const {
    const Run* run = run_at(address);
    return run == nullptr ? 0 : run->words[(address - run->range.start) / kWord];
  }

  // The unsigned number of `size` bytes, 8 at most, at any address.
  uint64_t number(uint64_t address, uint64_t size = kWord) const {
    const uint64_t shift = address % kWord * 8;
    uint64_t value = word(address) >> shift;
    if (shift + size * 8 > 64) value |= word(address + kWord) << (64 - shift);
    return size < kWord ? value & ((uint64_t{1} << size * 8) - 1) : value;
  }

  // Calls `visit(address, value)` for the copied words in `range` whose address is a multiple of `stride`.
  template <class Visit>
  void for_each_word(AddressRange range, Visit visit, uint64_t stride = kWord) const {
    for (const Run* run = first_run_after(range.start); run != runs_end() && run->range.start < range.end;
         ++run) {
      const uint64_t end = std::min(range.end, run->range.end);
      for (uint64_t at = align_up(std::max(range.start, run->range.start), stride); at + kWord <= end;
           at += stride) {
        visit(at, run->words[(at - run->range.start) / kWord]);
      }
    }
  }

 private:
  struct Run {
    AddressRange range;
    uint64_t* words = nullptr;
  };

  static std::vector<Run> written_runs(pid_t tid, const std::vector<proc::Mapping>& mappings);
  void reserve(uint64_t bytes);
  void place_runs();

  const Run* runs_end() const { return runs_.data() + runs_.size(); }
  // The first that ends after `address`.
  const Run* first_run_after(uint64_t address) const {
    if (recent_ != nullptr && recent_->range.contains(address)) return recent_;
    const Run* run = std::partition_point(runs_.data(), runs_end(),
                                          [&](const Run& each) { return each.range.end <= address; });
    if (run != runs_end()) recent_ = run;
    return run;
  }
  const Run* run_at(uint64_t address) const {
    const Run* run = first_run_after(address);
    return run != runs_end() && run->range.contains(address) ? run : nullptr;
  }

  std::vector<Run> runs_;
  mutable const Run* recent_ = nullptr;
  char* pool_ = nullptr;
  uint64_t capacity_ = 0;
};

}  // namespace gyre::heap
