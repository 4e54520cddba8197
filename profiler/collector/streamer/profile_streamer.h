#pragma once

#include <string>
#include <vector>

#include "platform/output_file.h"
#include "profiler/collector/history/history.h"
#include "profiler/collector/streamer/summary.h"

namespace gyre::collector {

// What a file says about how it was recorded.
struct RecordingFacts {
  std::string command;
  std::string clock;  // "perf" or "timer"
  int64_t interval = 0;
  int64_t requested_interval = 0;
  std::vector<std::string> notes;
  uint64_t id = 0;    // the same in all the files of one collector
  int64_t start = 0;  // of the collector
};

// Streams a snapshot as a Gecko profile, a thread at a time. See docs/profile-format.md.
Summary stream_profile(const Snapshot& snapshot, const RecordingFacts& facts, OutputFile& file);

}  // namespace gyre::collector
