#include "profiler/runtimes/hotspot/frame_step.h"

#include "platform/cpu/hotspot_frames.h"

namespace gyre::runtimes::hotspot {
namespace {

namespace frames = cpu::hotspot;

constexpr uintptr_t kWord = sizeof(uintptr_t);
constexpr uintptr_t kLargestFrame = 1 << 20;
constexpr uintptr_t kSearchedBytes = 64 * kWord;
// A guess is believed if this many frames follow from it, or all that there are.
constexpr int kFramesOfTrial = 12;

bool is_above(uintptr_t address, uintptr_t sp) {
  return address % kWord == 0 && address - sp < kLargestFrame;
}

}  // namespace

bool FrameStep::leave(Position& position, StackFrame& shown) {
  State frame = position.frame;
  shown = {frame.ip - (position.is_interrupted ? 0 : 1), frame.sp, 0};
  if (!(position.is_interrupted ? leave_interrupted(frame, shown) : leave_caller(frame, shown))) {
    frame = position.frame;
    const std::optional<Blob> blob = position.is_interrupted || code_.is_interpreter(frame.ip)
                                         ? std::nullopt
                                         : code_.blob_at(frame.ip, memory_);
    if (!blob || blob->method != 0 || !search_above_record(frame)) return false;
  }
  position = {frame, false};
  return true;
}

bool FrameStep::take(frames::Exit exit, State& frame) {
  State caller{frames::link_in(frame), frame.sp + exit.size, frame.fp};
  if ((exit.restores_fp && !memory_.read(caller.sp - frames::kFrameRecordSize, caller.fp)) ||
      (!exit.is_by_link && !memory_.read(caller.sp - kWord, caller.ip)))
    return false;
  caller.ip = cpu::code_address(caller.ip);
  frame = caller;
  return true;
}

bool FrameStep::leave_by_frame_pointer(State& frame) {
  return is_above(frame.fp, frame.sp) && take({frame.fp - frame.sp + frames::kFrameRecordSize, true}, frame);
}

// The callee's variables lie between an interpreter's frame and where its caller had the stack pointer. A
// method handle's adapter may have dropped an argument instead. Empty if there is no such frame at `fp`.
std::optional<uintptr_t> FrameStep::sp_of_interpreters_caller(uintptr_t fp) {
  const uintptr_t saved = memory_.at(fp + frames::kCallersSpAt);
  if (is_above(saved, fp + kWord)) return saved;
  const bool is_inside_caller = frames::kReservesOperandStack && saved % 16 == 0 && is_above(fp, saved);
  return is_inside_caller ? std::optional(fp + frames::kFrameRecordSize) : std::nullopt;
}

bool FrameStep::leave_interpreter(State& frame) {
  const auto callers_sp = sp_of_interpreters_caller(frame.fp);
  if (!callers_sp || !leave_by_frame_pointer(frame)) return false;
  frame.sp = *callers_sp;
  return true;
}

bool FrameStep::leave_caller(State& frame, StackFrame& shown) {
  if (code_.is_call_stub(frame.ip)) {
    shown.address = 0;
    return leave_by_frame_pointer(frame);
  }
  if (code_.is_interpreter(frame.ip)) {
    shown.sp = frame.fp;
    return leave_interpreter(frame) && code_.contains(frame.ip);
  }
  const std::optional<Blob> blob = code_.blob_at(frame.ip, memory_);
  if (!blob) return false;
  if (blob->frame_size == 0) return leave_by_frame_pointer(frame) && code_.contains(frame.ip);
  frame.sp += frames::pushed_for_call([&] {
    return frame.ip + frames::kCodeAfter <= blob->end ? memory_.view_held(frame.ip, frames::kCodeAfter)
                                                      : nullptr;
  });
  // A frame that awaits deoptimisation returns to a stub of its method's, and keeps the address that it had.
  if (blob->method != 0 && frame.ip >= blob->own_stubs) {
    const uintptr_t original = memory_.at(frame.sp + layout_.original_pc.of(blob->address, memory_));
    if (Range{blob->code, blob->own_stubs}.contains(original)) shown.address = original - 1;
  }
  return take({blob->frame_size, true}, frame) && code_.contains(frame.ip);
}

// While a method is entered or left, the frame pointer is its caller's, or whatever compiled code has left
// there. If that is an outer frame's, a return address lies on the way to it, or is still in its register.
bool FrameStep::is_whole_interpreter_frame(const State& frame) {
  const uintptr_t fixed_part = frame.fp + frames::kBytecodeAt;
  const auto is_compiled = [&](uintptr_t word) {
    return code_.contains(word) && !code_.is_interpreter(word);
  };
  if (!is_above(fixed_part, frame.sp) || fixed_part - frame.sp > 4 * kSearchedBytes) return false;
  if (frames::kReservesOperandStack) {
    const uintptr_t link = frames::link_in(frame);
    return !is_compiled(link) || link == cpu::code_address(memory_.at(frame.fp + kWord));
  }
  for (uintptr_t slot = frame.sp; slot < fixed_part; slot += kWord) {
    if (is_compiled(memory_.at(slot))) return false;
  }
  return true;
}

bool FrameStep::leave_interrupted(State& frame, StackFrame& shown) {
  State caller = frame;
  if (code_.is_interpreter(frame.ip)) {
    const bool is_whole =
        is_whole_interpreter_frame(frame) && leave_interpreter(caller) && may_return_to(caller.ip);
    shown = {is_whole ? frame.ip : 0, frame.fp, 0};
    if (is_whole) frame = caller;
    return is_whole || search(frame);
  }
  const std::optional<Blob> blob = code_.blob_at(frame.ip, memory_);
  if (!blob) return false;
  const bool has_room =
      frame.ip + frames::kCodeAfter <= blob->end;  // and the blob's header is before its code
  const char* code =
      blob->frame_size != 0 && has_room
          ? memory_.view_held(frame.ip - frames::kCodeBefore, frames::kCodeBefore + frames::kCodeAfter)
          : nullptr;
  if (code == nullptr) return search(frame);
  const frames::Interruption place{code + frames::kCodeBefore, static_cast<intptr_t>(frame.ip - blob->code),
                                   blob->complete_at, blob->frame_size};
  if (!take(frames::exit_at(place, frame), caller) || !may_return_to(caller.ip)) return search(frame);
  frame = caller;
  return true;
}

bool FrameStep::may_return_to(uintptr_t address) {
  if (!code_.contains(address)) return false;
  if (code_.is_interpreter(address) || code_.is_call_stub(address)) return true;
  const std::optional<Blob> blob = code_.blob_at(address, memory_);
  if (!blob) return false;
  const char* code = memory_.view_held(address - frames::kCodeBefore, frames::kCodeBefore);
  return (blob->method != 0 && address >= blob->own_stubs) ||
         (code != nullptr && frames::follows_call(code + frames::kCodeBefore));
}

bool FrameStep::leads_out(State frame) {
  if (!may_return_to(frame.ip)) return false;
  for (int count = 0; count < kFramesOfTrial; ++count) {
    if (code_.is_call_stub(frame.ip)) return is_above(frame.fp, frame.sp);
    // Here too, the frame pointer may be an outer frame's.
    if (count == 0 && code_.is_interpreter(frame.ip) && !is_whole_interpreter_frame(frame)) return false;
    if (StackFrame shown{}; !leave_caller(frame, shown)) return false;
  }
  return true;
}

// A stub that calls into the JVM may have put words of its own between its frame record and its return
// address.
bool FrameStep::search_above_record(State& frame) {
  if (!is_above(frame.fp, frame.sp)) return false;
  State above{frame.ip, frame.fp + kWord, memory_.at(frame.fp)};
  if (!search(above)) return false;
  frame = above;
  return true;
}

// For code that has no frame of a known size: adapters, stubs, and the odd instruction elsewhere. Most of it
// has pushed nothing, or has made a frame record. Failing that, the nearest return address that leads on will
// do.
bool FrameStep::search(State& frame) {
  const auto try_exit = [&](frames::Exit exit) {
    State caller = frame;
    if (!take(exit, caller) || !leads_out(caller)) return false;
    frame = caller;
    return true;
  };
  if (try_exit(frames::kBareExit)) return true;
  // A frame that has its caller's stack pointer just below the record is an interpreter's, further out.
  const bool may_have_record =
      is_above(frame.fp, frame.sp) && !code_.is_interpreter(frame.ip) &&
      sp_of_interpreters_caller(frame.fp).value_or(0) < frame.fp + frames::kFrameRecordSize;
  if (may_have_record && try_exit({frame.fp - frame.sp + frames::kFrameRecordSize, true})) return true;
  const bool may_be_by_link = code_.contains(frames::link_in(frame));
  for (uintptr_t size = 2 * kWord; size < kSearchedBytes; size += kWord) {
    if (may_be_by_link && size % 16 == 0 && try_exit({size, false, true})) return true;
    if (code_.contains(cpu::code_address(memory_.at(frame.sp + size - kWord))) &&
        (try_exit({size, false}) || try_exit({size, true})))
      return true;
  }
  return false;
}

}  // namespace gyre::runtimes::hotspot
