#pragma once

#include "platform/cpu/hotspot_exit.h"
#include "profiler/runtimes/hotspot/code_cache.h"

namespace gyre::runtimes::hotspot {

// Unwinds HotSpot's generated code, at any instruction.
class FrameStep {
 public:
  FrameStep(const Layout& layout, const CodeCache& code, Memory& memory)
      : layout_(layout), code_(code), memory_(memory) {}

  // As Runtime::leave_frame. For an interpreter's frame, `shown.sp` is its frame pointer.
  bool leave(Position& position, StackFrame& shown);

 private:
  using State = cpu::FrameState;

  bool leave_caller(State& frame, StackFrame& shown);
  bool leave_interrupted(State& frame, StackFrame& shown);
  bool leave_interpreter(State& frame);
  bool leave_by_frame_pointer(State& frame);
  bool take(cpu::hotspot::Exit exit, State& frame);
  std::optional<uintptr_t> sp_of_interpreters_caller(uintptr_t fp);
  bool is_whole_interpreter_frame(const State& frame);
  bool may_return_to(uintptr_t address);
  bool leads_out(State frame);
  bool search(State& frame);
  bool search_above_record(State& frame);

  const Layout& layout_;
  const CodeCache& code_;
  Memory& memory_;
};

}  // namespace gyre::runtimes::hotspot
