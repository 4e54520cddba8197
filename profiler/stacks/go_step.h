#pragma once

#include <optional>
#include <vector>

#include "profiler/stacks/code.h"
#include "profiler/stacks/go_rules.h"
#include "profiler/stacks/stack_memory.h"

namespace gyre::stacks {

// The step of a walk that leaves a frame of Go's.
//
// Within one stack, Go's table gives each frame's size. But a thread runs the garbage collector, the vDSO and
// C code on a system stack, and signal handlers on a third. Go's frame pointers lead from those back to the
// goroutine's stack. A sample has a copy of only the stack that was in use, and the goroutine has moved on
// by the time that it is walked. So the rest comes from the frame pointers that were followed at the sample,
// and is never read later.
class GoStep {
 public:
  // `frame` is the last of `frames`, and becomes its caller.
  GoStep(cpu::Registers& frame, StackMemory& memory, Code& code, std::vector<StackFrame>& frames)
      : frame_(frame), memory_(memory), code_(code), frames_(frames) {}

  // Empty if the walk goes on.
  std::optional<WalkEnd> leave(const Code::Place& place, const GoSite& site);
  // Call before `leave`. A rule with which the signal handler can take this step by itself, whenever it is at
  // this address. It reads the stacks as they are, so it needs no chain.
  std::optional<cpu::UnwindRule> lasting_rule(const GoSite& site);

 private:
  using Outcome = std::optional<WalkEnd>;
  // A place in Go code.
  struct Spot {
    Code::Place place;
    GoSite site;
  };

  std::optional<Spot> spot_at(uintptr_t ip, bool interrupted);
  bool lacks_return_address(const GoSite& site) const;
  bool find_return_address(const Spot& spot);
  bool has_frame_record(const GoSite& site) const;
  bool is_on_callers_stack(const GoSite& site);
  Outcome leave_by_size(const Spot& spot);
  Outcome leave_by_frame_pointer(const Spot& spot, bool has_record);
  bool leave_c_call(const Spot& spot);
  Outcome leave_callback(const GoSite& site);
  bool add_skipped_caller(const Spot& spot, uintptr_t next_return);
  WalkEnd follow_chain(Spot spot, bool has_record);
  void add_frame(uintptr_t address, uint16_t module) { frames_.push_back({address, frame_.sp(), module}); }
  WalkEnd end_of_memory() const { return memory_.is_whole() ? WalkEnd::kFailed : WalkEnd::kCut; }

  cpu::Registers& frame_;
  StackMemory& memory_;
  Code& code_;
  std::vector<StackFrame>& frames_;
};

}  // namespace gyre::stacks
