#include "profiler/agent/allocations/call_stack.h"

#include "profiler/agent/sampling/own_mapping.h"

namespace gyre::agent::allocations {

// A spare ThreadState supplies the buffer if the thread has no state, or if this call comes from a signal
// handler that has interrupted a capture.
CallStack::CallStack(const void* frame)
    : caller_(cpu::FrameState::of(cpu::Registers::of_caller(frame))),
      buffer_owner_(this_thread),
      is_spare_(buffer_owner_ == nullptr || std::exchange(buffer_owner_->own.capturing, true)),
      tid_(is_spare_ ? sys::thread_id() : buffer_owner_->tid.load(std::memory_order_relaxed)) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (is_spare_) buffer_owner_ = reserve_thread_state();
}

std::span<const buffer::ProfileEntry> CallStack::capture() const {
  if (buffer_owner_ == nullptr) return {};
  return capture_stack(*buffer_owner_, caller_.registers(false), false, buffer_owner_->call_entries,
                       /*goes_in_ring=*/false);
}

// To keep a site takes a second walk, so only a few calls do. The sites that are called most are soon among
// them.
void CallStack::remember(std::span<const buffer::ProfileEntry> entries, SiteMemo::Site site) const {
  constexpr unsigned kWalksForEachKept = 17;
  if (is_spare_ || ++buffer_owner_->own.allocation_walks % kWalksForEachKept != 0 ||
      !may_trace(*buffer_owner_, entries))
    return;
  SiteMemo*& memo = buffer_owner_->site_memo;
  if (memo == nullptr) memo = reinterpret_cast<SiteMemo*>(map_own(sizeof(SiteMemo), MAP_NORESERVE));
  if (memo != nullptr) memo->keep(*buffer_owner_, caller_, entries, site);
}

CallStack::~CallStack() {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (buffer_owner_ == nullptr) return;
  buffer_owner_->own.capturing = false;
  if (is_spare_) release_thread_state(*buffer_owner_);
}

}  // namespace gyre::agent::allocations
