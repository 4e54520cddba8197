#include "profiler/agent/sampling/stack_capture.h"

#include <climits>

#include "platform/unwind/loaded_modules.h"
#include "platform/unwind/unwinder.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/sampling/hand_over_writer.h"
#include "profiler/agent/sampling/mixed_stack.h"

namespace gyre::agent {
namespace {

// Gives a module its id in the channel's table. The unwinder calls this under its lock, so only one thread is
// here at a time, and on a stack with room for these buffers.
uint16_t name_module(const LoadedModule& module, const char* name) {
  if (!connection.open.load(std::memory_order_acquire)) return 0;
  look_for_runtime(module);
  std::string_view path(name, strnlen(name, PATH_MAX));
  char absolute[2 * PATH_MAX];
  if (path.find('/') != path.npos && path[0] != '/') {
    if (const long size = sys::call(SYS_getcwd, absolute, PATH_MAX); size > 0) {
      absolute[size - 1] = '/';
      path = {absolute, std::copy(path.begin(), path.end(), absolute + size)};
    }
  }
  return connection.channel().tables().modules.add(module, path);
}

RuleCache::Bucket rules[8192];
UnloadWatch::Module watched_modules[buffer::ModuleTable::kMaxRows + 1];
constinit LocalAddressSpace address_space(name_module);
constinit Unwinder unwinder(address_space, rules, watched_modules);

bool has_only_native_frames(const ThreadState& thread) {
  return thread.labels.size() == 0 && !MixedStack::is_needed();
}

}  // namespace

std::span<const buffer::ProfileEntry> capture_stack(ThreadState& thread, const cpu::Registers& registers,
                                                    bool in_handler, buffer::ProfileEntry* out,
                                                    bool goes_in_ring) {
  LocalStack stack(thread.own.stack, in_handler);
  HandOverWriter hand_over(thread, in_handler, goes_in_ring);
  const auto walk_native = [&](bool lacks_runtime_frames) {
    buffer::StackEncoder encoder(out, &thread.labels);
    if (lacks_runtime_frames) encoder.put_loss_of_runtime_frames();
    const bool reached_root = unwinder.walk(registers, stack, encoder, hand_over.request());
    if (hand_over.has_stopped_walk()) encoder.expect_hand_over();
    return hand_over.finish(unwinder, out, encoder.finish(reached_root).size());
  };
  if (!MixedStack::is_needed()) [[likely]] {
    const auto entries = walk_native(false);
    if (!MixedStack::is_needed()) return entries;  // or else this very walk has found a runtime
  }
  MixedStack* mixed = MixedStack::of(thread, in_handler);
  if (mixed == nullptr) return walk_native(true);
  const StackBounds whole = thread.own.stack;
  mixed->begin(whole.contains(registers.sp()) ? StackBounds{registers.sp(), whole.high} : StackBounds{});
  const bool reached_root = unwinder.walk(registers, stack, *mixed, hand_over.request());
  if (mixed->has_overflowed()) return walk_native(true);
  buffer::StackEncoder encoder(out, &thread.labels);
  if (hand_over.has_stopped_walk()) encoder.expect_hand_over();
  return hand_over.finish(unwinder, out, mixed->finish(thread, reached_root, encoder).size());
}

bool may_trace(const ThreadState& thread, std::span<const buffer::ProfileEntry> frames) {
  return frames.size() <= StackTrail::kMostWords && has_only_native_frames(thread);
}

bool trace_stack(const ThreadState& thread, const cpu::FrameState& caller,
                 std::span<const buffer::ProfileEntry> frames, StackTrail& trail) {
  // As for a sample, the walk stops where it would have to guess. It asks the collector for nothing.
  HandOverWriter hand_over(thread, /*in_handler=*/false, /*goes_in_ring=*/true);
  return hand_over.request() != nullptr &&
         trail.trace(unwinder, caller, thread.own.stack, frames, hand_over.request());
}

bool is_on_trail(const ThreadState& thread, const cpu::FrameState& caller, const StackTrail& trail) {
  return trail.holds(caller, thread.own.stack, unwinder.rules_version()) && has_only_native_frames(thread);
}

buffer::ProfileEntry location_of_call(uintptr_t address) {
  // The module's id is found by starting a walk at that address, over an empty dummy stack.
  const uintptr_t nothing[64] = {};
  LocalStack stack({sys::to_word(nothing), sys::to_word(std::end(nothing))}, false);
  uint16_t module = 0;
  unwinder.walk(cpu::Registers::of_frame(address + 1, sys::to_word(nothing) + cpu::kRedZone, 0, false), stack,
                [&](const StackFrame& frame) { module = frame.address == address ? frame.module : module; });
  return buffer::ProfileEntry::location(module, address);
}

void meet_module_at(uintptr_t address) {
  uint16_t id = 0;
  unwinder.find_modules({&address, 1}, &id, false);
}

void forget_unwind_rules() { unwinder.forget_rules(); }

void begin_unloading() {
  unwinder.unloads().begin_unload();
  loaded_modules::begin_unload();
  HandOverWriter::await_module_readers();
}

void end_unloading() {
  loaded_modules::end_unload();
  unwinder.unloads().end_unload();
  if (connection.open.load(std::memory_order_acquire)) ++connection.channel().header().modules_unloaded;
}

void restart_stack_capture_after_fork() {
  unwinder.unloads().after_fork();
  HandOverWriter::after_fork();
}

}  // namespace gyre::agent
