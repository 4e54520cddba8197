#pragma once

#include <cstdint>

namespace gyre::cpu {

// The argument of the bare rt_sigaction call.
struct KernelAction {
  static constexpr uint64_t kHasRestorer = 0x04000000;

  void (*handler)();
  uint64_t flags;
  void (*restorer)();
  uint64_t mask;
};

}  // namespace gyre::cpu
