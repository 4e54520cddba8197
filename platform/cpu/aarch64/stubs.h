#pragma once

#include "platform/cpu/aarch64/encoding.h"
#include "platform/elf/address_space.h"

// Stubs that have no unwind table, and are known by their instructions.
namespace gyre::cpu {

// Whether `ip` is in the two instructions to which a signal handler returns.
inline bool is_in_signal_stub(AddressSpace& code, uintptr_t ip) {
  uint32_t here = 0;
  uint32_t other = 0;
  if (!code.read(ip, here)) return false;
  if (here == a64::kLoadSigreturn) return code.read(ip + a64::kSize, other) && other == a64::kSystemCall;
  return here == a64::kSystemCall && code.read(ip - a64::kSize, other) && other == a64::kLoadSigreturn;
}

// Whether `address` is the jump that ends a PLT's first stub. That one alone has pushed two words, for the
// loader to pop once it has bound the symbol.
inline bool ends_binding_stub(AddressSpace& code, uintptr_t address) {
  constexpr uint32_t kPush = 0xa9bf7bf0;  // stp x16, x30, [sp, #-16]!
  uint32_t stub[5] = {};
  return code.read(address - 4 * a64::kSize, stub) && stub[0] == kPush && stub[4] == a64::kJumpByX17;
}

}  // namespace gyre::cpu
