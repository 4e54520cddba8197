#pragma once

#include <array>
#include <cstdint>

namespace gyre::cpu {

// musl, and glibc from 2.41 on, cancel a thread only while it is at their own system call instruction, which
// a return follows. The rest of a split transfer must therefore be made by that instruction too, with a
// return address that leads to gyre's code. Otherwise pthread_cancel would wait for as long as the transfer
// does.
struct CancellationPoint {
  using Code = std::array<uint8_t, 3>;
  static constexpr Code kCode = {0x0f, 0x05, 0xc3};  // syscall; ret

  // Where kCode is, if the system call that returns to `pc` was made by it.
  static uint64_t before(uint64_t pc) { return pc - kSystemCallSize; }
  // The return address with which kCode stands in for the system call instruction at `pc`.
  static uint64_t after(uint64_t pc) { return pc + kSystemCallSize; }

 private:
  static constexpr uint64_t kSystemCallSize = 2;
};

}  // namespace gyre::cpu
