#pragma once

#include <arm_neon.h>

#include <cstddef>
#include <cstdint>

#include "platform/cpu/architecture.h"

namespace gyre::cpu {

// Holds a C string of under 32 bytes in vector registers. Most marker names are that short, and can so be
// measured and copied without a call or a loop.
class ShortText {
 public:
  static constexpr size_t kRoom = 32;

  // False if `text` is null, too long, or may have a memory tag, with which reading past its end would fault.
  // So would reading past the end of its page.
  [[gnu::always_inline]] bool load(const char* text) {
    const auto address = reinterpret_cast<uintptr_t>(text);
    if (address == 0 || address >> 56 != 0 || address % kMinPageSize > kMinPageSize - kRoom) return false;
    low_ = vld1q_u8(reinterpret_cast<const uint8_t*>(text));
    high_ = vld1q_u8(reinterpret_cast<const uint8_t*>(text) + 16);
    const uint64_t low_ends = ends_in(low_);
    const uint64_t high_ends = ends_in(high_);
    if ((low_ends | high_ends) == 0) return false;
    size_ = low_ends != 0 ? __builtin_ctzl(low_ends) / 4 : 16 + __builtin_ctzl(high_ends) / 4;
    return true;
  }

  size_t size() const { return size_; }

  // Writes kRoom bytes.
  void store(char* out) const {
    vst1q_u8(reinterpret_cast<uint8_t*>(out), low_);
    vst1q_u8(reinterpret_cast<uint8_t*>(out) + 16, high_);
  }

 private:
  // Four bits for each byte, which are set if it is zero.
  static uint64_t ends_in(uint8x16_t bytes) {
    return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(vceqzq_u8(bytes)), 4)), 0);
  }

  uint8x16_t low_;
  uint8x16_t high_;
  size_t size_;
};

}  // namespace gyre::cpu
