// What each instruction means for unwinding.
#include <array>

#include "platform/cpu/instruction_cache.h"
#include "platform/cpu/registers.h"
#include "platform/cpu/stubs.h"

namespace gyre::cpu {
namespace {

// musl's clone does not clear the frame pointer of a new thread, as the first function of a stack should.
bool begins_thread(AddressSpace& code, uint64_t address) {
  // ldp x1, x0, [sp], #16; blr x1; mov x8, #SYS_exit
  constexpr std::array<uint32_t, 3> kStart = {0xa8c103e1, 0xd63f0020, 0xd2800ba8};
  std::array<uint32_t, 3> found{};
  return code.read(address, found) && found == kStart;
}

}  // namespace

Effect decode_effect(AddressSpace& code, uint64_t address) {
  a64::Word word{0};
  if (!code.read(address, word) || (word.bits == a64::kJumpByX17 && ends_binding_stub(code, address)))
    return {Effect::kStop, a64::kSize};
  return begins_thread(code, address) ? Effect{Effect::kClear, a64::kSize, Registers::kFp}
                                      : a64::effect_of(word);
}

}  // namespace gyre::cpu
