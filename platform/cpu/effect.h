#pragma once

#include <cstdint>

namespace gyre::cpu {

// What an instruction does to the flow of control and to the integer registers, as far as unwinding cares.
// Registers have their DWARF numbers.
struct Effect {
  enum Kind : uint8_t {
    kOther,
    kPadding,
    kLandingPad,  // marks a function's start, or another target of indirect jumps
    kPush,        // of `source`
    kPop,         // into `target`
    kMove,        // target = source + number
    kLoad,        // target = the word at source + number
    kStore,       // the word at target + number = source
    kClear,       // target = 0
    kLeave,
    kCall,
    kBranch,  // to the next instruction, or `number` bytes past it
    // The next instruction is not reached from any of these.
    kJump,  // to `number` bytes past the next instruction
    kIndirectJump,
    kReturn,  // or a tail call through the GOT, which leaves the frame as a return does
    kStop,    // a trap, or bytes that are no instruction
  };
  static constexpr int8_t kNone = -1;

  bool falls_through() const { return kind < kJump; }
  bool has_destination() const { return kind == kBranch || kind == kJump; }

  Kind kind = kOther;
  uint8_t size = 1;
  int8_t target = kNone;
  int8_t source = kNone;
  uint32_t overwritten = 0;  // a bit for each register that gets a value which the above does not describe
  int32_t number = 0;
  // For a load or a store: a register for the next word, and what is then added to the address's register.
  int8_t second = kNone;
  int16_t advance = 0;
};

}  // namespace gyre::cpu
