#pragma once

#include <array>
#include <cstdint>

namespace gyre::cpu {

// Returns 1 if the page that holds an address can be read.
using ProbePage = int (*)(uintptr_t address);

// A thread's integer registers, by DWARF number. Each CPU's Registers add the ways to get them.
template <int Count, int Fp, int Sp, int Ip>
struct RegisterFile {
  static constexpr int kCount = Count;
  static constexpr int kFp = Fp;
  static constexpr int kSp = Sp;
  static constexpr int kIp = Ip;
  static constexpr uintptr_t kUnknown = 0xfbadbadbadbadbad;  // not a valid address

  uintptr_t ip() const { return values[kIp]; }
  uintptr_t sp() const { return values[kSp]; }
  uintptr_t fp() const { return values[kFp]; }

  std::array<uintptr_t, kCount> values;
  // True if the thread was stopped at the instruction pointer, and false if that is a return address.
  bool interrupted;
};

}  // namespace gyre::cpu
