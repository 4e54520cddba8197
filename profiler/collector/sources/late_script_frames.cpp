#include "profiler/collector/sources/late_script_frames.h"

#include <sys/syscall.h>

#include <ranges>

#include "platform/process/blocked_call.h"

namespace gyre::collector {
namespace {

// After this long, where a thread is says too little about where it was.
constexpr int64_t kOldestLateSample = 100 * clock::kMillisecond;
constexpr int64_t kHurryAfterScriptSample = 500 * clock::kMillisecond;

// /proc calls a thread running from the moment that it is woken, though it stays where it slept until it gets
// a CPU. It is on one if it has been switched in more often than out.
bool is_still_waking(const LiveProcess& process, LiveThread& thread, LateReading& last) {
  const std::string status = proc::read(process.pid(), thread.info->tid, "status").value_or("");
  const uint64_t sleeps = proc::number_in(status, "voluntary_ctxt_switches");
  const uint64_t switches = sleeps + proc::number_in(status, "nonvoluntary_ctxt_switches");
  if (switches != last.switches) last = {sleeps, switches, sleeps != last.sleeps};
  if (!last.may_have_slept) return false;
  const auto counts = thread.scheduler_counts();
  return counts && static_cast<uint64_t>(counts->slices) <= switches;
}

// A thread that waits for its runtime's own lock has been stopped wherever it happened to be, so its frames
// are as good as those of a running one.
bool has_gone_to_sleep(const LiveProcess& process, LiveThread& thread, LateReading& last,
                       const PlacedModule& runtime) {
  const std::optional<BlockedCall> call = blocked_call(process.pid(), thread.info->tid);
  if (!call) return is_still_waking(process, thread, last);
  if (call->number < 0) return false;
  return call->number != SYS_futex || call->arguments[0] - runtime.start >= runtime.module->identity().size;
}

// Whether the calls that the script frames make are those of the sample: from the first native function
// outside the runtime up to the root, each call's last word on the stack is as it was. The runtime's own
// functions below that do not matter, since they are folded away.
bool calls_are_still_open(const WalkedStack& stack, uint16_t runtime, stacks::StackMemory& memory) {
  const auto is_in_runtime = [&](const StackFrame& frame) { return frame.module == runtime; };
  const auto runner = std::ranges::find(stack.frames, stack.scripts.front().sp, &StackFrame::sp);
  const auto callee =
      std::find_if_not(std::make_reverse_iterator(runner), stack.frames.rend(), is_in_runtime);
  const auto first = callee == stack.frames.rend() ? std::min(runner + 1, stack.frames.end()) : callee.base();
  return std::all_of(first, stack.frames.end(), [&](const StackFrame& caller) {
    const uintptr_t address = caller.sp - sizeof(uintptr_t);
    uintptr_t sampled = 0;
    uintptr_t present = 0;
    return !memory.load(address, sampled) || (memory.read(address, present) && present == sampled);
  });
}

}  // namespace

bool add_late_script_frames(SourceContext& context, LiveProcess& process, LiveThread& thread,
                            LateReading& last, int64_t time, stacks::StackMemory& memory,
                            WalkedStack& stack) {
  const auto add_frames = [&](WalkedStack& walked) {
    process.add_script_frames(thread, memory, walked, ProcessRuntimes::Moment::kLater);
  };
  add_frames(stack);
  if ((stack.scripts.empty() && !stack.lacks_scripts) || stack.has_scripts_in_frames) return true;
  const int64_t now = clock::now();
  context.pace.hurry_for(now, kHurryAfterScriptSample);
  context.notes.add(
      "late script frames",
      "from outside, an interpreter's frames are read some milliseconds after each sample, and "
      "a native call that has returned by then counts as the self time of the function that runs");

  // The outermost frame in the runtime, other than the root, has been there all along.
  const auto callers = std::span(stack.frames).first(stack.frames.size() - 1) | std::views::reverse;
  const auto base = std::ranges::find_if(
      callers, [&](const StackFrame& frame) { return process.runtimes.is_runtime(frame.module); });
  if (base != callers.end() && now - time < kOldestLateSample &&
      !has_gone_to_sleep(process, thread, last, *process.code.module(base->module))) {
    if (!stack.lacks_scripts && calls_are_still_open(stack, base->module, memory)) return true;
    // As a stack that was cut, it leaves the runtime nothing to check its frames against.
    WalkedStack outer;
    outer.frames.assign(stack.frames.end() - (base - callers.begin()) - 2, stack.frames.end());
    outer.end = stacks::WalkEnd::kCut;
    add_frames(outer);
    if (!outer.scripts.empty()) {
      for (ScriptFrame& frame : outer.scripts) frame.sp = outer.frames.front().sp;
      outer.end = stack.end;
      stack = std::move(outer);
      return false;
    }
  }
  stack.scripts.clear();
  stack.lacks_scripts = true;
  return true;
}

}  // namespace gyre::collector
