// libgyre.so's own copies of the string functions, which the compiler also calls by itself. The process's
// copies may be a sanitizer's or the program's, which may be unsafe in a handler, and would notice gyre.
#include <cstddef>
#include <cstdint>

// Keeps the compiler from turning a loop back into a call of the function that it is in.
#define GYRE_OPAQUE(value) asm("" : "+r"(value))

extern "C" {

// These are in the CPU's fast_strings.cpp.
void* memcpy(void* to, const void* from, size_t size);
size_t strnlen(const char* text, size_t limit);

void* memmove(void* to, const void* from, size_t size) {
  if (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from) >= size)
    return memcpy(to, from, size);
  while (size-- > 0) {
    GYRE_OPAQUE(size);
    static_cast<char*>(to)[size] = static_cast<const char*>(from)[size];
  }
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
