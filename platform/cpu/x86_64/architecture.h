#pragma once

#include <cstdint>

// The CPU's name, as Firefox Profiler has it.
#define GYRE_CPU_NAME "x86_64"

namespace gyre::cpu {

// Every address in user space fits in this many bits.
constexpr int kAddressBits = 47;

// An aligned block of this size lies within one page, so it is readable wholly or not at all.
constexpr uintptr_t kMinPageSize = 4096;
// The unit of mmap and mprotect. Other CPUs know it only at run time, so keep it out of constant expressions.
constexpr uintptr_t page_size() { return kMinPageSize; }
constexpr uintptr_t page_start(uintptr_t address) { return address & ~(page_size() - 1); }

constexpr char kVdsoClockFunction[] = "__vdso_clock_gettime";

// The counter runs at a steady rate of 0.5 GHz or more. The read does not wait for earlier instructions.
[[gnu::always_inline]] inline uint64_t read_cycle_counter() { return __builtin_ia32_rdtsc(); }

inline void pause_spinning() { __builtin_ia32_pause(); }

}  // namespace gyre::cpu
