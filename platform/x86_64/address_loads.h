#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace gyre::cpu {

// The addresses of the instructions in `code`, which lies at `base`, that load an address from `first` up
// to `last` into a register. It matches the bytes of `lea offset(%rip), %reg` and decodes nothing else.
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

}  // namespace gyre::cpu
