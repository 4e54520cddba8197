#pragma once

#include <sys/auxv.h>

#include <atomic>
#include <cstdint>

// The CPU's name, as Firefox Profiler has it.
#define GYRE_CPU_NAME "aarch64"

namespace gyre::cpu {

// A kernel with 52-bit addresses goes beyond this only for an mmap that asks for such an address. A stack is
// cut at a frame that lies there.
constexpr int kAddressBits = 48;

// An aligned block of this size lies within one page, so it is readable wholly or not at all.
constexpr uintptr_t kMinPageSize = 4096;

// The unit of mmap and mprotect: 4, 16 or 64 KiB.
inline uintptr_t page_size() {
  static constinit std::atomic<uintptr_t> known = 0;
  if (known.load(std::memory_order_relaxed) == 0) [[unlikely]]
    known.store(getauxval(AT_PAGESZ), std::memory_order_relaxed);
  return known.load(std::memory_order_relaxed);
}
inline uintptr_t page_start(uintptr_t address) { return address & ~(page_size() - 1); }

constexpr char kVdsoClockFunction[] = "__kernel_clock_gettime";

// The counter runs at a steady rate of 0.5 GHz or more. The hardware's may be as slow as 1 MHz, and is scaled
// up. The read does not wait for earlier instructions.
[[gnu::always_inline]] inline uint64_t read_cycle_counter() {
  uint64_t count = 0;
  uint64_t frequency = 0;
  asm volatile("mrs %0, cntvct_el0; mrs %1, cntfrq_el0" : "=r"(count), "=r"(frequency));
  return count << __builtin_clz(static_cast<uint32_t>(frequency) | 1);
}

// `yield` takes no time on most cores.
inline void pause_spinning() { asm volatile("isb"); }

}  // namespace gyre::cpu
