#pragma once

#include <emmintrin.h>

#include <cstddef>
#include <cstdint>

#include "platform/x86_64/raw_syscall.h"

namespace gyre::cpu {

// A C string of under 32 bytes, in registers. Most names are, and this way they cost no call and no loop.
class ShortText {
 public:
  static constexpr size_t kRoom = 32;

  // False if it is null or longer, or too near the end of its page to be read all at once.
  [[gnu::always_inline]] bool load(const char* text) {
    if (text == nullptr || reinterpret_cast<uintptr_t>(text) % kPageSize > kPageSize - kRoom) return false;
    low_ = _mm_loadu_si128(reinterpret_cast<const __m128i*>(text));
    high_ = _mm_loadu_si128(reinterpret_cast<const __m128i*>(text) + 1);
    const auto ends_in = [](__m128i bytes) {
      return static_cast<uint32_t>(_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())));
    };
    ends_ = ends_in(low_) | ends_in(high_) << 16;
    return ends_ != 0;
  }

  size_t size() const { return __builtin_ctz(ends_); }

  // Writes kRoom bytes.
  void store(char* out) const {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out), low_);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out) + 1, high_);
  }

 private:
  __m128i low_;
  __m128i high_;
  uint32_t ends_;
};

}  // namespace gyre::cpu
