#pragma once

#include "platform/trace/process_pause.h"
#include "profiler/heap/native/process_image.h"
#include "profiler/stacks/remote_unwinder.h"

namespace gyre::heap {

// The image of a running process. All that needs no pause is worked out before it, or after the process has
// resumed.
class LiveImage : public ProcessImage {
 public:
  // Throws an Error if the process is out of reach.
  explicit LiveImage(pid_t pid);

  // Pauses the process, waits until no thread is inside malloc, copies, and lets it go. If a thread stays
  // in malloc for long, it returns false with no copy, unless told to `insist`.
  bool take(StopEffect tolerated, const RecordSource& record_source, bool insist);

  double pause_seconds = 0;
  // False if a thread that was left alone woke up during the copy.
  bool undisturbed = true;

 private:
  void read_modules(pid_t reader);
  bool leave_malloc(ProcessPause& pause) const;
  void copy(const ProcessPause& pause, stacks::RemoteUnwinder& unwinder);
  void read_record(pid_t reader, const RecordSource& source);

  pid_t pid_;
};

}  // namespace gyre::heap
