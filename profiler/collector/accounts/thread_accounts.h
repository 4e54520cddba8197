#pragma once

#include <absl/container/flat_hash_map.h>

#include "profiler/collector/sources/source.h"

namespace gyre::collector {

// Books the CPU time that the kernel counts for each thread of one program.
class ThreadAccounts {
 public:
  ThreadAccounts(SourceContext& context, LiveProcess& process) : context_(context), process_(process) {}

  // The main thread's clock runs on across exec, and showed `cpu_time` when this program could be sampled.
  void begin_main_thread(int64_t cpu_time, int64_t time);
  // What the process's threads have used so far is not to be booked, though they may not be known yet.
  void leave_out_past(int64_t now);

  void read_all(int64_t now);
  // Those that the library does not sample. Their last moments would otherwise be charged to the main thread.
  void read_unsampled(int64_t now);
  // No thread has run since the last `read_all`.
  void note_idle(int64_t now);
  // Books the thread's last CPU time, if that is known.
  void read_at_end(LiveThread& thread);
  void end(LiveThread& thread);

  // All that has been booked.
  int64_t total() const { return total_; }

 private:
  struct Reading {
    int64_t time = 0;
    int64_t cpu_time = 0;
    int64_t system_time = 0;
  };

  Reading& last_reading(const LiveThread& thread);
  void read(LiveThread& thread, int64_t now);
  void book(const LiveThread& thread, Reading reading);

  SourceContext& context_;
  LiveProcess& process_;
  absl::flat_hash_map<const LiveThread*, Reading> readings_;
  absl::flat_hash_map<pid_t, Reading> past_;  // by tid, for threads that have no reading yet
  int64_t past_left_out_ = 0;
  int64_t total_ = 0;
};

}  // namespace gyre::collector
