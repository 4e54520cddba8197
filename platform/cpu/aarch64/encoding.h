#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "platform/cpu/effect.h"

// Decodes the few kinds of A64 instruction that gyre has to understand. Each is one word, so this needs no
// disassembler, and is safe in a signal handler. Registers have their DWARF numbers.
namespace gyre::cpu::a64 {

constexpr uint64_t kSize = 4;
constexpr uint32_t kSystemCall = 0xd4000001;     // svc #0
constexpr uint32_t kLoadSigreturn = 0xd2801168;  // mov x8, #139
constexpr uint32_t kJumpByX17 = 0xd61f0220;      // br x17, which ends a PLT stub
constexpr int8_t kSpOrZero = 31;                 // which of the two depends on the instruction

struct Word {
  // The instruction at `offset`, or an undefined one past the end.
  static Word at(std::string_view code, size_t offset) {
    Word word{0};
    if (offset < code.size() && code.size() - offset >= kSize) std::memcpy(&word.bits, &code[offset], kSize);
    return word;
  }

  constexpr bool is(uint32_t mask, uint32_t value) const { return (bits & mask) == value; }
  constexpr uint32_t field(int low, int width) const { return bits >> low & ((1U << width) - 1); }
  constexpr int32_t signed_field(int low, int width) const {
    return static_cast<int32_t>(bits << (32 - low - width)) >> (32 - width);
  }
  constexpr int8_t register_at(int low) const { return static_cast<int8_t>(field(low, 5)); }
  // The operands, by the places that most instructions give them.
  constexpr int8_t rd() const { return register_at(0); }
  constexpr int8_t rn() const { return register_at(5); }
  constexpr int8_t rm() const { return register_at(16); }

  constexpr bool is_direct_call() const { return is(0xfc000000, 0x94000000); }
  constexpr bool is_call() const { return is_direct_call() || is(0xfee00000, 0xd6200000); }
  constexpr bool is_memory_access() const { return is(0x0a000000, 0x08000000); }

  // How far a direct jump, branch or call goes, from its own address.
  constexpr std::optional<int32_t> distance() const {
    if (is(0x7c000000, 0x14000000)) return signed_field(0, 26) * 4;  // b, bl
    if (is(0xff000000, 0x54000000) || is(0x7e000000, 0x34000000))
      return signed_field(5, 19) * 4;                                // b.cond, cbz
    if (is(0x7e000000, 0x36000000)) return signed_field(5, 14) * 4;  // tbz
    return std::nullopt;
  }

  // What an `adrp` at `address` loads.
  constexpr std::optional<uint64_t> page(uint64_t address) const {
    if (!is(0x9f000000, 0x90000000)) return std::nullopt;
    return (address >> 12 << 12) + (int64_t{signed_field(5, 19)} * 4 + field(29, 2)) * 4096;
  }

  // The constant of a `movz`.
  constexpr std::optional<uint64_t> constant() const {
    return is(0x7f800000, 0x52800000) ? std::optional(uint64_t{field(5, 16)} << 16 * field(21, 2))
                                      : std::nullopt;
  }

  // The source of an instruction that copies at least the lower half of a register: mov or sxtw.
  constexpr std::optional<int8_t> copied_register() const {
    if (is(0x7fe0ffe0, 0x2a0003e0) && rm() != kSpOrZero) return rm();
    return is(0xfffffc00, 0x93407c00) && rn() != kSpOrZero ? std::optional(rn()) : std::nullopt;
  }
  // What that copy makes of a value.
  constexpr uint64_t copy_of(uint64_t value) const {
    if (is(0xfffffc00, 0x93407c00)) return static_cast<int64_t>(static_cast<int32_t>(value));
    return field(31, 1) != 0 ? value : static_cast<uint32_t>(value);
  }

  uint32_t bits;
};

constexpr uint32_t bit_of(int8_t general_register) {
  return general_register == kSpOrZero ? 0 : 1U << general_register;
}

constexpr Effect overwriting(uint32_t registers) { return {.overwritten = registers}; }

constexpr Effect moving(int8_t target, int8_t source, int32_t number) {
  return {.kind = Effect::kMove, .target = target, .source = source, .number = number};
}

constexpr Effect effect_of_control(Word word) {
  if (word.is_call()) return {Effect::kCall};
  if (const auto distance = word.distance()) {
    return {.kind = word.is(0xfc000000, 0x14000000) ? Effect::kJump : Effect::kBranch,
            .number = *distance - static_cast<int32_t>(kSize)};
  }
  if (word.is(0xfe000000, 0xd6000000)) {
    // PLT stubs and tail calls jump by x16 or x17.
    const bool leaves = word.field(21, 3) == 2 || word.rn() == 16 || word.rn() == 17;
    return {leaves ? Effect::kReturn : Effect::kIndirectJump};
  }
  if (word.bits == kSystemCall) return overwriting(bit_of(0));
  if (word.bits == 0xd503201f) return {Effect::kPadding};
  if (word.is(0xffffffbf, 0xd503233f) || word.is(0xffffff7f, 0xd503245f))  // paciasp, pacibsp, bti c
    return {Effect::kLandingPad};
  if (word.is(0xffc00000, 0xd5000000)) return overwriting(word.field(21, 1) != 0 ? bit_of(word.rd()) : 0);
  return {Effect::kStop};
}

// `second` is kNone unless it is for a pair. `are_words` says that whole general registers are moved.
constexpr Effect effect_of_transfer(Word word, bool is_load, bool are_words, int8_t second, int32_t offset,
                                    int32_t advance) {
  const int8_t first = word.rd();
  const int8_t base = word.rn();
  if (are_words && first != kSpOrZero && second != kSpOrZero) {
    return {.kind = is_load ? Effect::kLoad : Effect::kStore,
            .target = is_load ? first : base,
            .source = is_load ? base : first,
            .number = offset,
            .second = second,
            .advance = static_cast<int16_t>(advance)};
  }
  const bool is_vector = word.field(26, 1) != 0;
  if (is_vector || !is_load) return advance == 0 ? Effect() : moving(base, base, advance);
  return overwriting(bit_of(first) | (second == Effect::kNone ? 0 : bit_of(second)) |
                     (advance == 0 ? 0 : 1U << base));
}

constexpr Effect effect_of_memory_access(Word word) {
  const bool is_vector = word.field(26, 1) != 0;
  const uint32_t size = word.field(30, 2);
  if (word.is(0x3a000000, 0x28000000)) {  // a pair
    const int32_t offset = word.signed_field(15, 7) * (4 << (is_vector ? size : size / 2));
    return effect_of_transfer(word, word.field(22, 1) != 0, !is_vector && size == 2, word.register_at(10),
                              word.field(23, 2) == 1 ? 0 : offset, word.field(23, 1) != 0 ? offset : 0);
  }
  const uint32_t operation = word.field(22, 2);
  const bool is_word = !is_vector && size == 3 && operation < 2;
  if (word.is(0x3b000000, 0x39000000)) {  // at an unsigned offset
    return effect_of_transfer(word, operation != 0, is_word, Effect::kNone,
                              static_cast<int32_t>(word.field(10, 12) << size), 0);
  }
  if (word.is(0x3b200000, 0x38000000)) {  // at a signed offset, which may move the base
    const int32_t offset = word.signed_field(12, 9);
    return effect_of_transfer(word, operation != 0, is_word, Effect::kNone,
                              word.field(10, 2) == 1 ? 0 : offset, word.field(10, 1) != 0 ? offset : 0);
  }
  if (word.is(0x3b200c00, 0x38200800))  // at a register's offset
    return effect_of_transfer(word, operation != 0, false, Effect::kNone, 0, 0);
  if (word.is(0xbe800000, 0x0c800000)) return overwriting(1U << word.rn());  // vectors, moving the base
  // Atomic and exclusive accesses, and loads of literals.
  const bool has_status = word.is(0x3f000000, 0x08000000);
  return overwriting(is_vector ? 0
                               : bit_of(word.rd()) |
                                     (has_status ? bit_of(word.rm()) | bit_of(word.register_at(10)) : 0));
}

constexpr Effect effect_of_arithmetic(Word word) {
  if (word.is(0xbf800000, 0x91000000)) {  // add or sub of a constant
    const auto number = static_cast<int32_t>(word.field(10, 12) << 12 * word.field(22, 1));
    return moving(word.rd(), word.rn(), word.field(30, 1) != 0 ? -number : number);
  }
  const bool may_set_sp = word.is(0x3f200000, 0x0b200000) || word.is(0xffa0f800, 0x04205000) ||  // add, addvl
                          (word.is(0x1f800000, 0x12000000) && word.field(29, 2) != 3);  // and, orr, eor
  if (may_set_sp) return overwriting(1U << word.rd());
  if (word.rd() == kSpOrZero || word.is(0x1fe00000, 0x1a400000)) return {};  // a comparison
  if (word.constant() == 0 || word.is(0x7fffffe0, 0x2a1f03e0))
    return {.kind = Effect::kClear, .target = word.rd()};
  if (word.is(0xffe0ffe0, 0xaa0003e0)) return moving(word.rd(), word.rm(), 0);
  const bool is_integer = word.is(0x1c000000, 0x10000000) || word.is(0x0e000000, 0x0a000000);
  const uint32_t conversion = word.field(16, 3);
  const bool is_from_vector = word.is(0xbfe0ec00, 0x0e002c00) || word.is(0xff20c000, 0x0420c000) ||
                              (word.is(0x5f20fc00, 0x1e200000) && conversion / 2 != 1 && conversion != 7);
  return overwriting(is_integer || is_from_vector ? bit_of(word.rd()) : 0);
}

constexpr Effect effect_of(Word word) {
  Effect effect = word.bits >> 16 == 0              ? Effect{Effect::kStop}
                  : word.is(0x1c000000, 0x14000000) ? effect_of_control(word)
                  : word.is_memory_access()         ? effect_of_memory_access(word)
                                                    : effect_of_arithmetic(word);
  effect.size = kSize;
  return effect;
}

// A bit for each register that an instruction with this effect changes.
constexpr uint32_t registers_written(const Effect& effect) {
  constexpr uint32_t kChangedByCall = ((1U << 19) - 1) | 1U << 30;
  switch (effect.kind) {
    case Effect::kCall:
      return kChangedByCall;
    case Effect::kMove:
    case Effect::kClear:
      return 1U << effect.target;
    case Effect::kLoad:
      return 1U << effect.target | (effect.second == Effect::kNone ? 0 : 1U << effect.second) |
             (effect.advance == 0 ? 0 : 1U << effect.source);
    case Effect::kStore:
      return effect.advance == 0 ? 0 : 1U << effect.target;
    default:
      return effect.overwritten;
  }
}

}  // namespace gyre::cpu::a64
