// The part of string_functions.cpp that needs the CPU's own instructions.
#include <emmintrin.h>

#include <cstddef>
#include <cstdint>

extern "C" {

void* memcpy(void* to, const void* from, size_t size) {
  void* next = to;
  asm volatile("rep movsb" : "+D"(next), "+S"(from), "+c"(size) : : "memory");
  return to;
}

void* memset(void* to, int byte, size_t size) {
  void* next = to;
  asm volatile("rep stosb" : "+D"(next), "+c"(size) : "a"(byte) : "memory");
  return to;
}

// Aligned loads never cross into a page that the string does not reach.
size_t strnlen(const char* text, size_t limit) {
  const auto start = reinterpret_cast<uintptr_t>(text);
  const auto ends_in = [](uintptr_t block) {
    const __m128i bytes = _mm_load_si128(reinterpret_cast<const __m128i*>(block));
    return static_cast<unsigned>(_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())));
  };
  if (limit == 0) return 0;
  size_t length = 0;
  unsigned ends = ends_in(start & ~uintptr_t{15}) >> (start & 15);
  while (ends == 0) {
    length = ((start + length) | 15) + 1 - start;
    if (length >= limit) return limit;
    ends = ends_in(start + length);
  }
  length += __builtin_ctz(ends);
  return length < limit ? length : limit;
}

}  // extern "C"
