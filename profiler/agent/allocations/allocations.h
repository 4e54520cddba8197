#pragma once

#include "platform/signal_safe/syscall.h"
#include "profiler/buffer/allocation_record.h"

// Allocation sampling, as the rest of the library sees it. docs/memory.md has the whole picture.
namespace gyre::agent::allocations {

// The AllocationRecord of a connection that is being made. It is let go unless `keep` is called.
class NewRecord {
 public:
  // There is none if `distance` is 0, or the kernel refuses.
  explicit NewRecord(uint64_t distance);
  ~NewRecord();

  // For the collector, or negative.
  int descriptor() const { return record_ != nullptr ? file_.get() : -1; }
  // For `begin` or `after_fork` to take up.
  void keep();

 private:
  sys::Descriptor file_;
  buffer::AllocationRecord* record_ = nullptr;
};

// Call once the process has joined a recording.
void begin();
// Call at the end of the library's start, whether it has joined one or not.
void end_early_calls();
// Call in the child of a fork, once it is connected or disconnected.
void after_fork();

}  // namespace gyre::agent::allocations
