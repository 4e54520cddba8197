#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace gyre::cpu {

// Where the direct jumps in `code`, which lies at `address`, lead. Instructions are not told apart, so there
// are false ones among them.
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
