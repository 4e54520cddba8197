#pragma once

#include "platform/cpu/aarch64/encoding.h"

namespace gyre::cpu::a64 {

// A bit for each general register that the instruction may read. It errs towards too many.
constexpr uint32_t registers_read(Word word, const Effect& effect) {
  if (word.is(0x7c000000, 0x14000000) || word.is(0xff000000, 0x54000000)) return 0;  // b, bl, b.cond
  if (effect.kind == Effect::kBranch) return bit_of(word.rd());
  if (effect.kind == Effect::kLoad) return bit_of(effect.source);
  const bool has_no_source = word.is(0x1f000000, 0x10000000) || word.is(0x1f800000, 0x12800000);  // adr, mov
  if (has_no_source || word.is(0xffc00000, 0xd5000000)) return bit_of(word.rd());
  const bool has_constant = word.is(0x1e000000, 0x10000000) || word.is(0x3b000000, 0x39000000);
  return bit_of(word.rd()) | bit_of(word.rn()) |
         (has_constant ? 0 : bit_of(word.rm()) | bit_of(word.register_at(10)));
}

// Whether the code from `pc` on surely makes no use of what is in `registers`, which are ones that a call may
// change and that carry no argument. `word_at(address)` reads an instruction.
template <class WordAt>
bool are_spare(uint32_t registers, uint64_t pc, WordAt word_at) {
  constexpr int kMostInstructions = 200;
  int left = kMostInstructions;
  const auto follow = [&](const auto& self, uint32_t live, uint64_t address) -> bool {
    for (; live != 0; address += kSize) {
      const Word word = word_at(address);
      const Effect effect = effect_of(word);
      if (--left < 0 || (registers_read(word, effect) & live) != 0) return false;
      if (effect.kind == Effect::kCall || effect.kind == Effect::kReturn) return true;
      if (effect.has_destination() && !self(self, live, address + kSize + effect.number)) return false;
      if (!effect.falls_through()) return effect.kind == Effect::kJump;
      if (effect.kind == Effect::kLoad) live &= ~registers_written(effect);
    }
    return true;
  };
  return follow(follow, registers, pc);
}

}  // namespace gyre::cpu::a64
