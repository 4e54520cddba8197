#pragma once

#include <cstdint>

namespace gyre::cpu {

// Counts at a steady rate of 0.5 GHz or more. It does not wait for earlier instructions.
[[gnu::always_inline]] inline uint64_t read_cycle_counter() { return __builtin_ia32_rdtsc(); }

}  // namespace gyre::cpu
