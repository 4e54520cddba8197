#pragma once

#include <optional>
#include <span>

#include "profiler/agent/threads/thread_state.h"

namespace gyre::agent {

// Gets the collector's help with one walk of the calling thread's stack: see buffer/hand_over.h.
class HandOverWriter {
 public:
  // Only a stack that goes through the ring can be finished by the collector. For any other, the walk falls
  // back on the frame pointer, and the collector is merely asked for the rules that later walks will need.
  HandOverWriter(const ThreadState& thread, bool in_handler, bool goes_in_ring);

  // For each call of Unwinder::walk.
  HandOver* request() {
    hand_over_.is_wanted = false;
    return taught_ ? &hand_over_ : nullptr;
  }
  // Whether the walk has stopped, for the collector to go on.
  bool has_stopped_walk() const { return hand_over_.is_wanted && hand_over_.is_allowed; }

  // `stack` is as StackEncoder has written it, and has the room that this needs. Returns it, with what the
  // collector needs.
  std::span<const buffer::ProfileEntry> finish(Unwinder& unwinder, buffer::ProfileEntry* stack, size_t size) {
    return {stack, hand_over_.is_wanted ? size + write(unwinder, stack, size) : size};
  }

  // Call once the unwinder's UnloadWatch has been told of an unload, and before the library is unmapped.
  static void await_module_readers();
  // Call in the child of a fork.
  static void after_fork();

 private:
  size_t write(Unwinder& unwinder, buffer::ProfileEntry* stack, size_t size);

  const ThreadState& thread_;
  const bool in_handler_;
  std::optional<RuleCache> taught_;
  HandOver hand_over_;
};

}  // namespace gyre::agent
