#pragma once

#include "platform/cpu/aarch64/encoding.h"
#include "platform/elf/address_space.h"

namespace gyre::cpu {

// Whether `ip` is in the two instructions to which a signal handler returns. They have no unwind table.
inline bool is_in_signal_stub(AddressSpace& code, uintptr_t ip) {
  uint32_t here = 0;
  uint32_t other = 0;
  if (!code.read(ip, here)) return false;
  if (here == a64::kLoadSigreturn) return code.read(ip + a64::kSize, other) && other == a64::kSystemCall;
  return here == a64::kSystemCall && code.read(ip - a64::kSize, other) && other == a64::kLoadSigreturn;
}

}  // namespace gyre::cpu
