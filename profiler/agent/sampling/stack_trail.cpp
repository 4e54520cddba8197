#include "profiler/agent/sampling/stack_trail.h"

namespace gyre::agent {

using buffer::ProfileEntry;

// Both the stack and the visitor of a walk. Without frame pointers, the register that would be one is saved
// with any value in it. So a word that is neither a return address nor an address in the stack stays out of
// the trail, and the walk is given kUnknown for it, which makes it fail if it needs the word.
class StackTrail::Tracer {
 public:
  Tracer(StackTrail& trail, StackBounds stack, std::span<const ProfileEntry> frames)
      : trail_(trail), stack_(stack), frames_left_(frames) {}

  bool has_found_all() const { return !has_strayed_ && frames_left_.empty() && beginnings_ == 1; }

  void operator()(const StackFrame& frame) {
    has_strayed_ |= frame.module == 0 || !is_next(frame.address) || frames_left_[0].module() != frame.module;
    if (!has_strayed_) frames_left_ = frames_left_.subspan(1);
  }

  bool load(uintptr_t address, uintptr_t& value) {
    const uintptr_t place = (address - trail_.sp_) / sizeof value;
    if (has_strayed_ || place > UINT16_MAX || address % sizeof value != 0 ||
        address + sizeof value > stack_.high || trail_.size_ == kMostWords) {
      has_strayed_ = true;
      return false;
    }
    std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
    if (stack_.contains(value) || is_next(cpu::code_address(value) - 1)) {
      trail_.places_[trail_.size_] = place;
      trail_.words_[trail_.size_++] = value;
    } else {
      value = kUnknown;
    }
    return true;
  }

  // A walk begins anew after a step that may have read other memory, or other registers.
  void enter(uintptr_t /*sp*/) { ++beginnings_; }
  static bool signals_blocked() { return false; }

 private:
  bool is_next(uintptr_t address) const {
    return !frames_left_.empty() &&
           frames_left_[0] == ProfileEntry::location(frames_left_[0].module(), address);
  }

  StackTrail& trail_;
  const StackBounds stack_;
  std::span<const ProfileEntry> frames_left_;
  int beginnings_ = 0;
  bool has_strayed_ = false;
};

bool StackTrail::trace(Unwinder& unwinder, const cpu::FrameState& start, StackBounds stack,
                       std::span<const ProfileEntry> frames, HandOver* hand_over) {
  ip_ = 0;
  sp_ = start.sp;
  fp_ = stack.contains(start.fp) ? start.fp : kUnknown;
  stack_end_ = stack.high;
  rules_ = unwinder.rules_version();
  size_ = 0;
  if (!stack.contains(sp_) || sp_ % sizeof sp_ != 0 || !UnloadWatch::is_idle(unwinder.unloads().state()))
    return false;
  Tracer tracer(*this, stack, frames);
  if (!unwinder.walk(cpu::Registers::of_frame(start.ip, sp_, fp_, false), tracer, tracer, hand_over) ||
      !tracer.has_found_all() || unwinder.rules_version() != rules_)
    return false;
  ip_ = start.ip;
  return true;
}

}  // namespace gyre::agent
