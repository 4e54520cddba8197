#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "platform/cpu/unwind_rule.h"

namespace gyre::cpu {

// The registers that a function must leave as it found them, apart from the stack pointer.
constexpr std::array<int8_t, 6> kPreservedRegisters = {3, Registers::kFp, 12, 13, 14, 15};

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
            .restored = {{Registers::kFp, Formula::word_at(Registers::kFp, 0)}}};
  }
  bool operator==(const FrameRule&) const = default;

  Kind kind = kCall;
  Formula base = {};  // DWARF's CFA. It is the caller's stack pointer, unless `restored` has that.
  Formula return_address = Formula::word_at(Formula::kFrameBase, -8);
  // By register number. The caller has the same value as this frame in every other register.
  std::vector<std::pair<int8_t, Formula>> restored = {};
};

// The same rule in one word, if it needs no more than the stack and frame pointers.
inline std::optional<UnwindRule> packed(const FrameRule& rule) {
  if (rule.kind == FrameRule::kRoot) return UnwindRule{.kind = UnwindRule::kOutermost};
  const auto is_base = [&](int8_t number) { return rule.base == Formula::sum(number, rule.base.offset); };
  // Of a word in the frame, the offset from its base.
  const auto offset_of = [&](const Formula& formula) -> std::optional<int64_t> {
    if (formula == Formula::word_at(Formula::kFrameBase, formula.offset)) return formula.offset;
    if (formula != Formula::word_at(rule.base.base, formula.offset)) return std::nullopt;
    return int64_t{formula.offset} - rule.base.offset;
  };
  if (rule.kind != FrameRule::kCall || !(is_base(Registers::kSp) || is_base(Registers::kFp)) ||
      offset_of(rule.return_address) != -8)
    return std::nullopt;
  UnwindRule word{.base_offset = rule.base.offset,
                  .kind = is_base(Registers::kSp) ? UnwindRule::kFromSp : UnwindRule::kFromFp};
  for (const auto& [number, formula] : rule.restored) {
    if (number == Registers::kSp) return std::nullopt;
    if (number != Registers::kFp) continue;
    word.saved_fp_offset = static_cast<int16_t>(offset_of(formula).value_or(0) / 8);
    if (word.saved_fp_offset == 0 || word.saved_fp_offset * 8 != offset_of(formula)) return std::nullopt;
  }
  return word;
}

}  // namespace gyre::cpu
