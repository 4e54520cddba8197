#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace gyre::cpu {

// Finds the instructions in `code`, which lies at `base`, that load an address in [first, last) into a
// register. It only matches the bytes of `lea offset(%rip), %reg`, without decoding the other instructions.
inline std::vector<uint64_t> find_address_loads(std::span<const char> code, uint64_t base, uint64_t first,
                                                uint64_t last) {
  constexpr size_t kLength = 7;
  std::vector<uint64_t> found;
  for (size_t at = 0; at + kLength <= code.size(); ++at) {
    if (code[at + 1] != '\x8d' || (code[at] & 0xfb) != 0x48 || (code[at + 2] & 0xc7) != 0x05) continue;
    int32_t offset = 0;
    std::memcpy(&offset, &code[at + 3], sizeof offset);
    const uint64_t target = base + at + kLength + offset;
    if (target >= first && target < last) found.push_back(base + at);
  }
  return found;
}

// Returns the destinations of the direct jumps in `code`, which lies at `address`. Every byte is tried as the
// start of an instruction, so some of the results are false.
inline std::vector<uint64_t> possible_jump_destinations(std::span<const uint8_t> code, uint64_t address) {
  std::vector<uint64_t> destinations;
  for (size_t i = 0; i + 2 <= code.size(); ++i) {
    if (code[i] == 0xeb) destinations.push_back(address + i + 2 + static_cast<int8_t>(code[i + 1]));
    const bool is_conditional = i > 0 && code[i - 1] == 0x0f && (code[i] & 0xf0) == 0x80;
    if ((code[i] != 0xe9 && !is_conditional) || i + 5 > code.size()) continue;
    int32_t distance = 0;
    std::memcpy(&distance, &code[i + 1], sizeof distance);
    destinations.push_back(address + i + 5 + distance);
  }
  return destinations;
}

}  // namespace gyre::cpu
