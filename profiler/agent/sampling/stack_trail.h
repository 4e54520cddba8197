#pragma once

#include <cstring>
#include <span>

#include "platform/unwind/local_memory.h"
#include "platform/unwind/unwinder.h"
#include "profiler/buffer/profile_entry.h"

namespace gyre::agent {

// The words of a thread's stack that have decided a walk: its return addresses, and the saved frame pointers.
// While they are the same, another walk from the same place would find the same frames. To compare them is
// several times as fast as to walk, since no read has to wait for the one before.
//
// Zeroed memory is a trail that holds nowhere.
class StackTrail {
 public:
  static constexpr size_t kMostWords = 96;

  // `rules` is Unwinder::rules_version().
  [[gnu::always_inline]] bool holds(const cpu::FrameState& start, StackBounds stack, uint64_t rules) const {
    if (start.ip != ip_ || start.sp != sp_ || stack.high != stack_end_ || rules != rules_ ||
        !stack.contains(start.sp) || (fp_ != kUnknown && start.fp != fp_))
      return false;
    // In the walk's order, so that no word is read which a walk would not read.
    for (size_t i = 0; i < size_; ++i) {
      uintptr_t word = 0;
      std::memcpy(&word, reinterpret_cast<const uintptr_t*>(sp_) + places_[i], sizeof word);
      if (word != words_[i]) return false;
    }
    return true;
  }

  // Walks again, to find what `frames` depend on. If that is more than this stack and the cached rules, as
  // with labels, signal frames or generated code, the trail holds nowhere.
  bool trace(Unwinder& unwinder, const cpu::FrameState& start, StackBounds stack,
             std::span<const buffer::ProfileEntry> frames, HandOver* hand_over);

 private:
  class Tracer;

  static constexpr uintptr_t kUnknown = cpu::Registers::kUnknown;

  uintptr_t ip_;
  uintptr_t sp_;
  uintptr_t fp_;  // kUnknown if it does not matter
  uintptr_t stack_end_;
  uint64_t rules_;
  size_t size_;
  uint16_t places_[kMostWords];  // in words above `sp_`
  uintptr_t words_[kMostWords];
};

}  // namespace gyre::agent
