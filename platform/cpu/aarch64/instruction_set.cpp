// Built for every CPU: see disassembler.h.
#include <elf.h>

#include "platform/cpu/aarch64/encoding.h"
#include "platform/cpu/decoder.h"

namespace gyre {
namespace {

using cpu::Effect;
using cpu::a64::kSize;
using cpu::a64::Word;

// The longest stub is: bti c; adrp x16; ldr x17, [x16, #offset]; add x16; autia1716; br x17.
constexpr uint64_t kBeforeStub = 5 * kSize;
constexpr uint64_t kStubBytes = kBeforeStub + 6 * kSize;

std::vector<Instruction> disassemble(std::string_view code, uint64_t address) {
  return Decoder({CS_ARCH_ARM64, CS_MODE_ARM}, code, address).list();
}

std::vector<Branch> find_branches(std::string_view code, uint64_t address) {
  std::vector<Branch> branches;
  for (size_t offset = 0; offset + kSize <= code.size(); offset += kSize) {
    const Word word = Word::at(code, offset);
    const Effect effect = cpu::a64::effect_of(word);
    if (effect.kind < Effect::kCall) continue;
    branches.push_back({.end = address + offset + kSize,
                        .target = word.distance() ? address + offset + *word.distance() : 0,
                        .is_call = effect.kind == Effect::kCall,
                        .goes_on = effect.falls_through()});
  }
  return branches;
}

std::optional<uint64_t> direct_call_target(std::string_view code, uint64_t address) {
  const Word word = Word::at(code, 0);
  if (code.size() != kSize || address % kSize != 0 || !word.is_direct_call()) return std::nullopt;
  return address + *word.distance();
}

std::optional<uint64_t> jump_slot(std::string_view code, uint64_t address) {
  size_t jump = kBeforeStub - address % kSize;
  while (jump < code.size() && Word::at(code, jump).bits != cpu::a64::kJumpByX17) jump += kSize;
  for (size_t back = 2 * kSize; jump < code.size() && back <= std::min(jump, 4 * kSize); back += kSize) {
    const auto page = Word::at(code, jump - back).page(address + jump - back);
    const Word load = Word::at(code, jump - back + kSize);
    if (page && load.is(0xffc003ff, 0xf9400211)) return *page + load.field(10, 12) * sizeof(uint64_t);
  }
  return std::nullopt;
}

bool fills_jump_slot(uint32_t relocation_type) {
  return relocation_type == R_AARCH64_JUMP_SLOT || relocation_type == R_AARCH64_GLOB_DAT ||
         relocation_type == R_AARCH64_IRELATIVE;
}

}  // namespace

extern constexpr InstructionSet kAarch64Instructions = {.name = "aarch64",
                                                        .disassemble = disassemble,
                                                        .find_branches = find_branches,
                                                        .direct_call_size = kSize,
                                                        .direct_call_target = direct_call_target,
                                                        .jump_slot = jump_slot,
                                                        .bytes_before_stub = kBeforeStub,
                                                        .stub_bytes = kStubBytes,
                                                        .fills_jump_slot = fills_jump_slot};

}  // namespace gyre
