#pragma once

#include "profiler/agent/threads/thread_state.h"

namespace gyre::agent::allocations {

// The stack of a call to the allocator, in a buffer that is not on the thread's stack.
class CallStack {
 public:
  // `frame` is the wrapper's __builtin_frame_address(0).
  explicit CallStack(const void* frame);
  CallStack(const CallStack&) = delete;
  CallStack& operator=(const CallStack&) = delete;
  ~CallStack();

  // Empty if no buffer could be had.
  std::span<const buffer::ProfileEntry> entries() const { return entries_; }
  uint32_t tid() const { return tid_; }

 private:
  ThreadState* buffer_owner_;
  bool is_borrowed_;
  uint32_t tid_;
  std::span<const buffer::ProfileEntry> entries_;
};

}  // namespace gyre::agent::allocations
