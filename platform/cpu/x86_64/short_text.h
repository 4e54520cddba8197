#pragma once

#include <emmintrin.h>

#include <cstddef>
#include <cstdint>

#include "platform/cpu/architecture.h"

namespace gyre::cpu {

// Holds a C string of under 32 bytes in vector registers. Most marker names are that short, and can so be
// measured and copied without a call or a loop.
class ShortText {
 public:
  static constexpr size_t kRoom = 32;

  // False if `text` is null, too long, or so near the end of a page that reading 32 bytes might fault.
  [[gnu::always_inline]] bool load(const char* text) {
    if (text == nullptr || reinterpret_cast<uintptr_t>(text) % kMinPageSize > kMinPageSize - kRoom)
      return false;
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
