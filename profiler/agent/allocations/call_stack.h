#pragma once

#include "platform/cpu/registers.h"
#include "profiler/agent/threads/thread_state.h"

namespace gyre::agent::allocations {

// Captures the call stack of a call to the allocator. The entries go to a buffer in a ThreadState, because
// the thread's own stack may be too small for them.
class CallStack {
 public:
  // `frame` is the wrapper's GYRE_THIS_FRAME().
  explicit CallStack(const void* frame);
  CallStack(const CallStack&) = delete;
  CallStack& operator=(const CallStack&) = delete;
  ~CallStack();

  // Empty if there was no memory for a buffer.
  std::span<const buffer::ProfileEntry> entries() const { return entries_; }
  uint32_t tid() const { return tid_; }

 private:
  ThreadState* buffer_owner_;
  bool is_spare_;
  uint32_t tid_;
  std::span<const buffer::ProfileEntry> entries_;
};

}  // namespace gyre::agent::allocations
