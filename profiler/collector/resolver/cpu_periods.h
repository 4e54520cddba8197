#pragma once

#include <vector>

#include "profiler/collector/history/history.h"

namespace gyre::collector {

// CPU time that has no sample, and was used by `time`.
struct Shortfall {
  int64_t time;
  int64_t amount;
  Gap gap;
};

// Holds the CPU time that samples stand for against what the kernel counted, for one thread or one process
// within a window.
class CpuPeriods {
 public:
  // No more than `width` threads can have run at once.
  CpuPeriods(std::vector<CpuUse> uses, const Window& window, int64_t width);

  bool is_empty() const { return periods_.empty(); }
  // So much CPU time, up to `time`, is explained.
  void explain(int64_t time, int64_t amount);
  // The same for the first period, if there is one.
  void explain_first(int64_t amount) {
    if (!periods_.empty()) periods_.front().explained += amount;
  }

  // The kernel's count. Before and after its readings, samples are taken at their word.
  int64_t counted() const;
  // The part of that which follows the last reading.
  int64_t after_last_reading() const { return after_; }
  // The system time within it, as far as that was read.
  int64_t in_kernel() const;

  // Where the count is ahead of the samples, and stays so. A sample can come long after the time that it
  // stands for, as at the end of a long system call.
  std::vector<Shortfall> shortfalls() const;

 private:
  struct Period {
    CpuUse use;
    int64_t doubt;  // so much of the use may lie outside the window
    int64_t explained = 0;

    int64_t counted() const {
      return doubt == 0 ? use.amount : std::clamp(explained, use.amount - doubt, use.amount);
    }
  };

  std::vector<Period> periods_;  // by their ends
  size_t last_hit_ = 0;
  int64_t first_reading_ = INT64_MIN;
  int64_t before_ = 0;
  int64_t after_ = 0;
};

}  // namespace gyre::collector
