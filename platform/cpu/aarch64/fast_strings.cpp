// The part of string_functions.cpp that is worth doing more than a byte at a time.
#include <cstddef>
#include <cstdint>

namespace {

// The CPU loads and stores these at any address.
struct [[gnu::may_alias]] Block {
  unsigned char bytes[16];
};

// Keeps the compiler from turning a loop back into a call of the function that it is in.
template <class T>
void hide(T& value) {
  asm("" : "+r"(value));
}

}  // namespace

extern "C" {

// memmove relies on this going upwards, and on each block being read before it is written.
void* memcpy(void* to, const void* from, size_t size) {
  auto* out = static_cast<unsigned char*>(to);
  const auto* in = static_cast<const unsigned char*>(from);
  for (; size >= sizeof(Block); size -= sizeof(Block), out += sizeof(Block), in += sizeof(Block)) {
    const Block block = *reinterpret_cast<const Block*>(in);
    hide(out);
    *reinterpret_cast<Block*>(out) = block;
  }
  for (; size > 0; --size) {
    hide(out);
    *out++ = *in++;
  }
  return to;
}

void* memset(void* to, int byte, size_t size) {
  using Word [[gnu::may_alias, gnu::aligned(1)]] = uint64_t;
  auto* out = static_cast<unsigned char*>(to);
  for (; size >= sizeof(Word); size -= sizeof(Word), out += sizeof(Word)) {
    hide(out);
    *reinterpret_cast<Word*>(out) = static_cast<uint8_t>(byte) * uint64_t{0x0101010101010101};
  }
  for (; size > 0; --size) {
    hide(out);
    *out++ = static_cast<unsigned char>(byte);
  }
  return to;
}

size_t strnlen(const char* text, size_t limit) {
  size_t length = 0;
  for (; length < limit && text[length] != '\0'; ++length) hide(length);
  return length;
}

}  // extern "C"
