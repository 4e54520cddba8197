#pragma once

#include <utility>

#include "profiler/symbols/base/bytes.h"

namespace gyre::symbols {

// Takes fields one after another from some bytes. Outside them, every field is zero.
class ByteCursor {
 public:
  explicit ByteCursor(std::string_view bytes, uint64_t offset = 0) : bytes_(bytes), offset_(offset) {}

  template <class T>
  T take() {
    return load<T>(bytes_, std::exchange(offset_, offset_ + sizeof(T))).value_or(T{});
  }
  // Seven bits to a byte, the lowest first: DWARF's ULEB128.
  uint64_t take_varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = take<uint8_t>();
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) break;
    }
    return value;
  }
  void skip(uint64_t size) { offset_ += size; }
  void align(uint64_t size) { offset_ += -offset_ % size; }

 private:
  std::string_view bytes_;
  uint64_t offset_;
};

}  // namespace gyre::symbols
