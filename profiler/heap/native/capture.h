#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "profiler/heap/graph.h"
#include "profiler/heap/native/block_record.h"

namespace gyre::heap {

struct CaptureOptions {
  RecordSource record = {};
  // Stops threads in a long timed wait too, to read their registers. The wait then begins again.
  bool restart_waits = false;
};

struct Capture {
  Graph graph;
  uint64_t blocks = 0;
  uint64_t bytes = 0;
  uint64_t leaked_blocks = 0;
  uint64_t leaked_bytes = 0;
  int pauses = 0;
  double longest_pause_seconds = 0;
  std::vector<std::string> warnings;
};

// A snapshot of the heap of a running process, which is paused only while its memory is copied. Throws an
// Error if the process cannot be traced, or its heap is not understood.
Capture capture_heap(pid_t pid, const CaptureOptions& options = {});

// The same from a core file. The process's program and libraries are looked for below the directory `root`.
Capture capture_core(const std::string& path, const std::string& root);

}  // namespace gyre::heap
