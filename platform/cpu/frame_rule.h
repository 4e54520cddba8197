#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "platform/cpu/registers.h"

namespace gyre::cpu {

// A value in terms of a frame's registers: `base + index * scale + offset`. If `is_loaded`, it is the word at
// that address, plus `addend`. With no base, the value is unknown.
struct Formula {
  static constexpr int8_t kNone = -1;
  static constexpr int8_t kFrameBase = Registers::kCount;  // stands for the value of FrameRule::base

  static Formula sum(int8_t base, int32_t offset) { return {.base = base, .offset = offset}; }
  static Formula word_at(int8_t base, int32_t offset) {
    return {.base = base, .is_loaded = true, .offset = offset};
  }
  bool operator==(const Formula&) const = default;

  int8_t base = kNone;
  int8_t index = kNone;
  uint8_t scale = 0;
  bool is_loaded = false;
  int32_t offset = 0;
  int32_t addend = 0;
};

// How to get from a frame's registers to its caller's. This is the general form, for walks from outside a
// process. UnwindRule is the part of it that fits in one word, for the signal handler.
struct FrameRule {
  enum Kind : uint8_t {
    kCall,
    kInterruption,  // the caller has made no call, and goes on at the return address, as after a signal
    kRoot,          // there is no caller
  };

  // For a frame of `size` bytes, with its return address, that has saved no register.
  static FrameRule of_size(int32_t size) { return {.base = Formula::sum(Registers::kSp, size)}; }
  static FrameRule of_frame_pointer() {
    return {.base = Formula::sum(Registers::kFp, 16),
            .restored = {{Registers::kFp, Formula::word_at(Registers::kFp, 0)}},
            .is_base_exact = kIsFrameRecordOnTop};
  }
  bool operator==(const FrameRule&) const = default;

  Kind kind = kCall;
  Formula base = {};  // DWARF's CFA. It is the caller's stack pointer, unless `restored` has that.
  Formula return_address = Formula::word_at(Formula::kFrameBase, -8);
  // By register number. The caller has the same value as this frame in every other register.
  std::vector<std::pair<int8_t, Formula>> restored = {};
  bool is_base_exact = true;  // otherwise the caller's stack pointer may be higher
};

}  // namespace gyre::cpu
