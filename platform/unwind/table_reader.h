#pragma once

#include <dwarf.h>

#include <cstdint>

#include "platform/elf/address_space.h"

namespace gyre {

// Takes fields one after another from a part of .eh_frame. A field that lies past the part's end, or cannot
// be read, is zero and fails the reader for good. So a caller need only ask `has_failed` when it is done.
class TableReader {
 public:
  TableReader(AddressSpace& space, uintptr_t start, uintptr_t end) : space_(space), next_(start), end_(end) {}

  uintptr_t position() const { return next_; }
  uintptr_t end() const { return end_; }
  bool has_more() const { return !has_failed_ && next_ < end_; }
  bool has_failed() const { return has_failed_; }

  void fail() { has_failed_ = true; }
  void move_to(uintptr_t position) {
    has_failed_ |= position > end_;
    next_ = position;
  }
  void end_after(uint64_t size) {
    has_failed_ |= size > end_ - next_;
    if (!has_failed_) end_ = next_ + size;
  }

  template <class Integer>
  Integer take() {
    uint64_t value = 0;
    for (size_t i = 0; i < sizeof(Integer); ++i) value |= uint64_t{take_byte()} << 8 * i;
    return static_cast<Integer>(value);
  }

  // DWARF's LEB128 numbers have seven bits to a byte, the lowest first.
  uint64_t take_unsigned() { return take_leb128(false); }
  int64_t take_signed() { return static_cast<int64_t>(take_leb128(true)); }

  // `encoding` is a DW_EH_PE_ value. An indirect address is not followed.
  uintptr_t take_address(uint8_t encoding) {
    constexpr uint8_t kOrigin = 0x70;
    const uintptr_t origin = (encoding & kOrigin) == DW_EH_PE_pcrel ? next_ : 0;
    if ((encoding & kOrigin) > DW_EH_PE_pcrel) fail();
    return origin + take_number(encoding);
  }

  uint64_t take_number(uint8_t encoding) {
    constexpr uint8_t kFormat = 0x0f;
    switch (encoding & kFormat) {
      case DW_EH_PE_absptr:
      case DW_EH_PE_udata8:
      case DW_EH_PE_sdata8:
        return take<uint64_t>();
      case DW_EH_PE_udata4:
        return take<uint32_t>();
      case DW_EH_PE_sdata4:
        return take<int32_t>();
      case DW_EH_PE_udata2:
        return take<uint16_t>();
      case DW_EH_PE_sdata2:
        return take<int16_t>();
      case DW_EH_PE_uleb128:
        return take_unsigned();
      case DW_EH_PE_sleb128:
        return take_signed();
      default:
        fail();
        return 0;
    }
  }

 private:
  // An aligned block lies within one page, so it is readable if the wanted byte is.
  static constexpr uintptr_t kBlockSize = 64;

  uint8_t take_byte() {
    const uintptr_t start = next_ / kBlockSize * kBlockSize;
    if (!has_more() || (start != block_start_ && !space_.read(start, block_))) {
      fail();
      return 0;
    }
    block_start_ = start;
    return block_[next_++ - start];
  }

  uint64_t take_leb128(bool is_signed) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = take_byte();
      value |= (byte & 0x7f) << shift;
      if (byte >= 0x80) continue;
      return is_signed && byte >= 0x40 && shift + 7 < 64 ? value | ~uint64_t{0} << (shift + 7) : value;
    }
    fail();
    return 0;
  }

  AddressSpace& space_;
  uintptr_t next_;
  uintptr_t end_;
  bool has_failed_ = false;
  uintptr_t block_start_ = UINTPTR_MAX;
  uint8_t block_[kBlockSize];
};

}  // namespace gyre
