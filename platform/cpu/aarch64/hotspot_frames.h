#pragma once

#include <algorithm>
#include <cstdint>

#include "platform/cpu/hotspot_exit.h"
#include "platform/cpu/unwind_rule.h"

// How HotSpot lays out its frames on this CPU.
namespace gyre::cpu::hotspot {

// In an interpreter's frame, from the frame pointer.
constexpr intptr_t kCallersSpAt = -8;
constexpr intptr_t kMethodAt = -24;
constexpr intptr_t kBytecodeAt = -72;
// Whether an interpreter's frame keeps its stack pointer below all the room that it may ever need. That room
// is not cleared, and a callee's frame may begin inside it.
constexpr bool kReservesOperandStack = true;

// The way out of code that has pushed nothing.
constexpr Exit kBareExit = {0, false, true};
inline uintptr_t link_in(const FrameState& frame) { return code_address(frame.link); }

// The bytes before and at an address that the functions below look at.
constexpr size_t kCodeBefore = 64;
constexpr size_t kCodeAfter = 32;

inline a64::Word word_at(const char* code, intptr_t offset) {
  return a64::Word::at({code + offset, a64::kSize}, 0);
}

inline bool follows_call(const char* code) { return word_at(code, -4).is_call(); }

// What an instruction adds to the stack pointer.
constexpr int32_t change_of_sp(const Effect& effect) {
  constexpr int8_t kSp = Registers::kSp;
  if (effect.kind == Effect::kMove) return effect.target == kSp && effect.source == kSp ? effect.number : 0;
  const int8_t base = effect.kind == Effect::kLoad    ? effect.source
                      : effect.kind == Effect::kStore ? effect.target
                                                      : Effect::kNone;
  return base == kSp ? effect.advance : 0;
}

// What a frame has put below itself for the call that returns to the code that `view()` gives. It does so for
// the JVM's leaf functions, and takes it off again at once.
inline uintptr_t pushed_for_call(auto view) {
  const char* code = view();
  const Effect next = a64::effect_of(code == nullptr ? a64::Word{0} : word_at(code, 0));
  return change_of_sp(next) == 16 && next.second != Registers::kLink ? 16 : 0;
}

// The prologue leaves the frame pointer and the link register alone until it has saved them.
inline Exit exit_from_prologue(const Interruption& place) {
  uintptr_t size = 0;
  bool has_record = false;
  for (intptr_t back = std::min<intptr_t>(place.offset, kCodeBefore); back > 0; back -= 4) {
    const Effect effect = a64::effect_of(word_at(place.code, -back));
    const bool moves_sp_by_register = (effect.overwritten >> Registers::kSp & 1) != 0;
    size = moves_sp_by_register ? place.frame_size : size - change_of_sp(effect);
    has_record |= effect.kind == Effect::kStore && effect.second == Registers::kLink;
  }
  return {size, has_record, !has_record};
}

// An epilogue runs straight to its `ret`, past a branch for safepoints.
inline Exit exit_at(const Interruption& place, const FrameState& /*frame*/) {
  if (place.offset < place.complete_at) return exit_from_prologue(place);
  uintptr_t size = 0;
  bool has_record = false;
  for (size_t ahead = 0; ahead < kCodeAfter; ahead += a64::kSize) {
    const Effect effect = a64::effect_of(word_at(place.code, static_cast<intptr_t>(ahead)));
    if (effect.kind == Effect::kReturn) return {size, has_record, !has_record};
    if (effect.kind == Effect::kCall || !effect.falls_through() ||
        (effect.overwritten >> Registers::kSp & 1) != 0)
      break;
    size += change_of_sp(effect);
    has_record |= effect.kind == Effect::kLoad && effect.second == Registers::kLink;
  }
  return {place.frame_size, true};
}

}  // namespace gyre::cpu::hotspot
