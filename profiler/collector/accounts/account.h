#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "profiler/collector/history/segment.h"

namespace gyre::collector {

// A program that is being executed, and has not been seen to run.
struct NextProgram {
  int64_t since;
  std::string command = {};  // as in ProcessInfo
};

// What the kernel has counted for one process, over all its programs, as far as the collector knows. To
// "book" CPU time is to put it in the history, as a CpuUse.
struct Account {
  // What its parent is told when it reaps the process.
  int64_t total() const { return own + children; }

  pid_t pid = 0;
  pid_t parent = 0;
  pid_t reaper = 0;  // its parent by now: an orphan gets another
  int64_t start = 0;
  int64_t last_alive = 0;  // when it was last known to be running
  int64_t end = 0;         // when it was noticed to have ended
  int64_t gone_since = 0;
  bool is_older_than_recording = false;

  std::shared_ptr<ThreadInfo> main_thread;  // of its latest program; null if none has been seen
  std::optional<NextProgram> next_program;
  bool has_stated_start = false;  // under any program
  bool has_stated_exit = false;
  bool has_had_threads = false;  // beside the main one
  bool has_source = false;       // an AccountSource keeps it up to date
  Gap gap = Gap::kOutOfReach;    // why its next CPU time may have no samples

  int64_t own = 0;          // its CPU clock, all of which is booked or older than the recording
  int64_t certain_own = 0;  // the part of that which was read, and not estimated
  int64_t last_read = 0;    // when `own` was true
  int64_t room = 0;         // once it has ended: how much more CPU time it may plausibly have used

  int64_t children = 0;       // the totals of its ended children
  int64_t children_read = 0;  // the kernel's sum over them, at the last reading
  int64_t children_last_read = 0;
  std::deque<std::shared_ptr<Account>> unsettled_children;  // ended ones that have room
  std::shared_ptr<ThreadInfo> unseen_children;              // the stand-in for those that have no account

  // Once it has ended, its total is part of its reaper's `children`.
  bool is_closed = false;
  std::weak_ptr<Account> closed_into;
};

}  // namespace gyre::collector
