#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "profiler/symbols/jit/code_timeline.h"

namespace gyre::symbols {

// Reads perf's jitdump format, a piece at a time.
class JitdumpReader {
 public:
  // `bytes` is the file from `offset` on, and was written by `time`. Puts what its whole records say
  // into `code`, and returns how far on the next one is.
  uint64_t read(std::string_view bytes, uint64_t offset, int64_t time, CodeTimeline& code);

  int64_t clock_shift = 0;  // added to the file's times

 private:
  void load_code(std::string_view record, int64_t time, CodeTimeline& code);

  bool damaged_ = false;
  bool has_monotonic_times_ = true;
  bool has_true_line_addresses_ = false;
  std::string debug_record_;  // it comes before the code that it describes
};

}  // namespace gyre::symbols
