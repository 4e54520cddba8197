#pragma once

#include <optional>
#include <vector>

#include "platform/trace/process_pause.h"
#include "profiler/heap/native/block_record.h"
#include "profiler/heap/native/glibc_arena.h"
#include "profiler/heap/native/thread_memory.h"
#include "profiler/stacks/remote_unwinder.h"

namespace gyre::heap {

// All that a snapshot needs of a process, taken in one pause. The rest is worked out after it has resumed.
class ProcessImage {
 public:
  // Does what needs no pause. Throws an Error if the process is out of reach.
  explicit ProcessImage(pid_t pid);

  // Pauses the process, waits until no thread is inside malloc, copies, and lets it go. If a thread stays
  // in malloc for long, it returns false with no copy, unless told to `insist`.
  bool take(StopEffect tolerated, const RecordSource& record_source, bool insist);

  std::vector<proc::Mapping> mappings;
  Modules modules;
  std::optional<glibc::Allocator> allocator;

  MemoryCopy memory;
  std::vector<ThreadState> threads;
  std::optional<BlockRecord> record;
  double pause_seconds = 0;
  // False if a thread that was left alone woke up during the copy.
  bool undisturbed = true;

 private:
  bool leave_malloc(ProcessPause& pause) const;
  void copy(const ProcessPause& pause, stacks::RemoteUnwinder& unwinder);

  pid_t pid_;
};

}  // namespace gyre::heap
