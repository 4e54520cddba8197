#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "platform/cpu/aarch64/encoding.h"

namespace gyre::cpu {

// Finds the instructions in `code`, which lies at `base`, that load an address in [first, last) into a
// register. An `adrp` loads a page, and one or two additions the rest, since the compiler reaches a file's
// variables from one anchor. Jumps are ignored.
inline std::vector<uint64_t> find_address_loads(std::span<const char> code, uint64_t base, uint64_t first,
                                                uint64_t last) {
  std::vector<uint64_t> found;
  uint64_t known[32] = {};  // the address in each register, or 0
  for (size_t at = 0; at + a64::kSize <= code.size(); at += a64::kSize) {
    const a64::Word word = a64::Word::at({code.data(), code.size()}, at);
    const Effect effect = a64::effect_of(word);
    const bool adds = effect.kind == Effect::kMove && known[effect.source] != 0;
    const uint64_t value = adds ? known[effect.source] + effect.number : word.page(base + at).value_or(0);
    for (uint32_t written = a64::registers_written(effect); written != 0; written &= written - 1)
      known[__builtin_ctz(written)] = value;
    if (adds && value >= first && value < last) found.push_back(base + at);
  }
  return found;
}

// Returns the destinations of the direct jumps in `code`, which lies at `address`.
inline std::vector<uint64_t> possible_jump_destinations(std::span<const uint8_t> code, uint64_t address) {
  std::vector<uint64_t> destinations;
  for (size_t at = 0; at < code.size(); at += a64::kSize) {
    const a64::Word word = a64::Word::at({reinterpret_cast<const char*>(code.data()), code.size()}, at);
    if (const auto distance = word.distance(); distance && !word.is_call())
      destinations.push_back(address + at + *distance);
  }
  return destinations;
}

}  // namespace gyre::cpu
