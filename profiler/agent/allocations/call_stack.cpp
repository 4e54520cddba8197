#include "profiler/agent/allocations/call_stack.h"

#include "profiler/agent/sampling/stack_capture.h"

namespace gyre::agent::allocations {

// A spare ThreadState supplies the buffer if the thread has no state, or if this call comes from a signal
// handler that has interrupted a capture.
CallStack::CallStack(const void* frame)
    : buffer_owner_(this_thread),
      is_spare_(buffer_owner_ == nullptr || std::exchange(buffer_owner_->own.capturing, true)),
      tid_(is_spare_ ? sys::thread_id() : buffer_owner_->tid.load(std::memory_order_relaxed)) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (is_spare_) buffer_owner_ = reserve_thread_state();
  if (buffer_owner_ == nullptr) return;
  entries_ = capture_stack(*buffer_owner_, cpu::Registers::of_caller(frame), false,
                           buffer_owner_->call_entries, /*goes_in_ring=*/false);
}

CallStack::~CallStack() {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (buffer_owner_ == nullptr) return;
  buffer_owner_->own.capturing = false;
  if (is_spare_) release_thread_state(*buffer_owner_);
}

}  // namespace gyre::agent::allocations
