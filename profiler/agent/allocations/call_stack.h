#pragma once

#include "platform/cpu/registers.h"
#include "profiler/agent/allocations/site_memo.h"

namespace gyre::agent::allocations {

// The call stack of a call to the allocator. Its entries go to a buffer in a ThreadState, because the
// thread's own stack may be too small for them.
class CallStack {
 public:
  // `frame` is the wrapper's GYRE_THIS_FRAME().
  explicit CallStack(const void* frame);
  CallStack(const CallStack&) = delete;
  CallStack& operator=(const CallStack&) = delete;
  ~CallStack();

  // Walks the stack. Empty if there was no memory for a buffer.
  std::span<const buffer::ProfileEntry> capture() const;
  uint32_t tid() const { return tid_; }

  // The site that has been remembered for this stack, or null.
  const SiteMemo::Site* recall() const {
    return is_spare_ || buffer_owner_->site_memo == nullptr
               ? nullptr
               : buffer_owner_->site_memo->find(*buffer_owner_, caller_);
  }
  void remember(std::span<const buffer::ProfileEntry> entries, SiteMemo::Site site) const;

 private:
  const cpu::FrameState caller_;
  ThreadState* buffer_owner_;
  bool is_spare_;
  uint32_t tid_;
};

}  // namespace gyre::agent::allocations
