#include "platform/cpu/instructions.h"

#include "platform/cpu/stubs.h"

namespace gyre::cpu {
namespace {

// Whether the code at `ip` leaves the function soon, with the stack and the return address as they are. That
// is so in a PLT stub, for which the linker writes no table, and at the end of any function.
bool leaves_without_frame(AddressSpace& space, uintptr_t ip) {
  constexpr uint32_t kFrameRegisters = 1U << Registers::kFp | 1U << Registers::kLink | 1U << Registers::kSp;
  constexpr uint32_t kReturn = 0xd65f03c0;
  a64::Word word{0};
  for (int count = 0; count < 6 && space.read(ip + count * a64::kSize, word); ++count) {
    if (word.bits == a64::kJumpByX17) return !ends_binding_stub(space, ip + count * a64::kSize);
    if (word.bits == kReturn) return true;
    const Effect effect = a64::effect_of(word);
    if (effect.kind >= Effect::kCall || (a64::registers_written(effect) & kFrameRegisters) != 0) break;
  }
  return false;
}

// Whether `ip` is at or just before the instruction that saves the frame record. _init and _fini have no
// tables, and samples land at their start for the time of a page fault.
bool begins_function(AddressSpace& space, uintptr_t ip) {
  a64::Word words[3] = {};
  if (!space.read(ip, words)) return false;
  for (const a64::Word word : words) {
    const Effect effect = a64::effect_of(word);
    if (effect.kind == Effect::kPadding || effect.kind == Effect::kLandingPad) continue;
    return effect.kind == Effect::kStore && effect.second == Registers::kLink && effect.advance < 0;
  }
  return false;
}

}  // namespace

bool follows_call(AddressSpace& space, uintptr_t address) {
  a64::Word word{0};
  return address % a64::kSize == 0 && space.read(address - a64::kSize, word) && word.is_call();
}

UnwindRule guess_rule(AddressSpace& space, uintptr_t ip, bool interrupted) {
  if (is_in_signal_stub(space, ip)) return {.kind = UnwindRule::kSignalReturn};
  const bool is_frameless = interrupted && (leaves_without_frame(space, ip) || begins_function(space, ip));
  return {.kind = is_frameless ? UnwindRule::kFromSp : UnwindRule::kNoTable};
}

// The frame record may be at the very bottom of a frame.
uintptr_t least_frame_size(AddressSpace& /*space*/, uintptr_t /*start*/) { return 0; }

}  // namespace gyre::cpu
