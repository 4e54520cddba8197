#pragma once

#include <algorithm>

#include "profiler/collector/history/segment.h"

namespace gyre::collector {

// A sampled block, or several from one stack that were all live from `start` to `end`.
//
// With no address it is turnover: blocks that were freed at some time between the two. They count as
// allocated and as freed, and never as live.
struct Lifetime {
  static constexpr int64_t kInherited = 0;  // as a start
  static constexpr int64_t kLive = INT64_MAX;

  int64_t start;
  int64_t end;
  uint64_t address;
  uint64_t bytes;
  double count;
  uint32_t stack;
  uint32_t freeing_stack;
  pid_t tid;

  bool is_turnover() const { return address == 0; }
};

struct Blocks {
  double bytes = 0;
  double count = 0;

  void operator+=(const Lifetime& lifetime) {
    bytes += static_cast<double>(lifetime.bytes);
    count += lifetime.count;
  }
};

// The instants at which merging must keep every stack's live bytes exact.
using Landmarks = std::array<int64_t, 3>;

// Lifetimes in bounded memory. When there are too many, those of one stack that begin together and end
// together are merged, on ever coarser a grid of time. Each stack keeps its bytes and its count. What is live
// stays exact at the landmarks, and is never overstated between them, so no false peak can come of it.
// Only if that leaves more than twice the budget, as there are so many stacks, are they sampled by their
// bytes.
class Lifetimes {
 public:
  explicit Lifetimes(size_t budget) : budget_(budget), limit_(budget) {}

  void add(const Lifetime& lifetime, const Landmarks& landmarks) {
    all_.push_back(lifetime);
    if (all_.size() > limit_) merge(landmarks);
  }
  void set_budget(size_t budget);
  void drop_before(int64_t time);

  std::vector<Lifetime>& all() { return all_; }

 private:
  void merge(const Landmarks& landmarks);
  void merge_on_grid(const Landmarks& landmarks);

  size_t budget_;
  size_t limit_;
  int grid_bits_ = 14;  // a step is 2^this nanoseconds
  std::vector<Lifetime> all_;
};

// For when even one lifetime a stack is too many: keeps about `budget`, each with a chance in proportion to
// its bytes, and weights them to leave no bias.
void sample_by_bytes(std::vector<Lifetime>& lifetimes, size_t budget);

// One process's allocations as they stood at one moment. It never changes, and may be read from any thread.
struct Allocations {
  explicit Allocations(uint64_t serial) : stacks(serial, 0) {}

  size_t bytes() const {
    return stacks.bytes() + (lifetimes.capacity() + growth.capacity()) * sizeof(Lifetime);
  }

  Segment stacks;  // a stack may be in it more than once
  std::vector<Lifetime> lifetimes;
  std::vector<Lifetime>
      growth;  // for AllocationTotals: what each stack has allocated since the last of these
  int64_t peak_time = 0;
  uint64_t family = 0;  // see AllocationHeader
  uint32_t generation = 0;
};

}  // namespace gyre::collector
