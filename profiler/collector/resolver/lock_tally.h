#pragma once

#include <string>
#include <vector>

#include "profiler/model/lock_wait_reader.h"

namespace gyre::collector {

// Adds up the waits for locks in a model::Stream, for the summary of a recording.
class LockTally {
 public:
  void add_part(const model::Profile& profile, const model::Thread& part);
  // Lines that tell of each deadlock, and of the locks that were waited for longest.
  std::vector<std::string> describe() const;

 private:
  struct Lock {
    double milliseconds = 0;
    std::map<std::string_view, double> waiters;                               // by place
    std::map<std::pair<std::string_view, std::string_view>, double> holders;  // by place and its caller
  };

  std::string tid_;  // of the thread that `reader_` is in
  model::LockWaitReader reader_;
  std::map<std::string_view, Lock> locks_;
  std::vector<model::DeadlockLink> links_;
};

}  // namespace gyre::collector
