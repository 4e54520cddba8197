#pragma once

#include <array>

#include "profiler/model/profile.h"

namespace gyre::model {

// Something that a profile lacks, by its cause. losses.cpp has a row for each cause.
struct Loss {
  enum Cause : uint8_t {
    kRingLapped,
    kMarkersLost,
    kStackCut,
    kUnwindFailed,
    kThreadsNotSampled,
    kProcessesNotSampled,
    kHistoryTrimmed,
    kWaitsThinned,
    kWaitsNotSampled,
    kFilesNotWritten,
    kAllocationsMissing,
    kRuntimeFramesLost,
    kPerfRecordsLost,
    kCauses,
  };

  int64_t time;
  uint64_t count;
  Cause cause;
};

using LossCounts = std::array<uint64_t, Loss::kCauses>;

// The cause's name in files and in JSON output.
const char* key_of(Loss::Cause cause);

void add_loss(File& file, Loss::Cause cause, uint64_t count);
LossCounts loss_counts(const File& file);

// "1 thread not sampled", for each cause that has a count, in the words of a recording's summary.
std::vector<std::string> describe_each(const LossCounts& losses);
// The same in the words of a report, which may meet a key that this version does not know.
std::string describe_in_report(std::string_view key, double count);

}  // namespace gyre::model
