// libgyre.so's own copies of the string functions, which the compiler also calls by itself. The process's
// copies may be a sanitizer's or the program's, which may be unsafe in a handler, and would notice gyre.
#include <emmintrin.h>

#include <cstddef>
#include <cstdint>

// Keeps the compiler from turning a loop back into a call of the function that it is in.
#define GYRE_OPAQUE(value) asm("" : "+r"(value))

extern "C" {

void* memcpy(void* to, const void* from, size_t size) {
  void* next = to;
  asm volatile("rep movsb" : "+D"(next), "+S"(from), "+c"(size) : : "memory");
  return to;
}

void* memmove(void* to, const void* from, size_t size) {
  if (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from) >= size)
    return memcpy(to, from, size);
  while (size-- > 0) {
    GYRE_OPAQUE(size);
    static_cast<char*>(to)[size] = static_cast<const char*>(from)[size];
  }
  return to;
}

void* memset(void* to, int byte, size_t size) {
  void* next = to;
  asm volatile("rep stosb" : "+D"(next), "+c"(size) : "a"(byte) : "memory");
  return to;
}

int memcmp(const void* left, const void* right, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    const int difference = static_cast<const uint8_t*>(left)[i] - static_cast<const uint8_t*>(right)[i];
    if (difference != 0) return difference;
  }
  return 0;
}

void* memchr(const void* bytes, int wanted, size_t size) {
  for (const auto* next = static_cast<const uint8_t*>(bytes); size > 0; --size, ++next) {
    if (*next == static_cast<uint8_t>(wanted)) return const_cast<uint8_t*>(next);
  }
  return nullptr;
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

size_t strlen(const char* text) { return strnlen(text, PTRDIFF_MAX); }

int strncmp(const char* left, const char* right, size_t limit) {
  for (size_t i = 0; i < limit; ++i) {
    if (left[i] != right[i] || left[i] == '\0')
      return static_cast<uint8_t>(left[i]) - static_cast<uint8_t>(right[i]);
  }
  return 0;
}

int strcmp(const char* left, const char* right) { return strncmp(left, right, SIZE_MAX); }

}  // extern "C"
