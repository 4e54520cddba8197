#pragma once

#include <cstdint>

namespace gyre {

// The head of .eh_frame_hdr, in the one encoding that linkers write. Its rows follow.
struct EhFrameHeader {
  static constexpr uint8_t kSigned4 = 0x0b;
  static constexpr uint8_t kUnsigned4 = 0x03;
  static constexpr uint8_t kRelativeToHeader = 0x30;

  uint8_t version;
  uint8_t frames_encoding;
  uint8_t count_encoding;
  uint8_t row_encoding;
  int32_t frames;
  uint32_t count;

  bool is_searchable() const {
    return version == 1 && (frames_encoding & 7) == kUnsigned4 && count_encoding == kUnsigned4 &&
           row_encoding == (kRelativeToHeader | kSigned4);
  }
};

}  // namespace gyre
