#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace gyre {

inline bool is_ascii(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; });
}

// `bytes` with every byte that is not part of a UTF-8 character replaced by U+FFFD.
std::string valid_utf8(std::string_view bytes);

// `bytes` made harmless for a terminal: valid UTF-8, with control characters written as `\x1b`. The
// characters that reorder or break a line of text, Unicode's bidirectional controls among them, become
// `\u202e`.
std::string printable(std::string_view bytes);

// "250us", "1.5ms", "30s", "5m" or "2h", in nanoseconds.
std::optional<int64_t> parse_duration(std::string_view text);

// "4096", "512K", "8M" or "1G", in bytes.
std::optional<uint64_t> parse_size(std::string_view text);

// The word in `known` that equals `word` or is a likely correction of it. Empty if none is near.
std::string_view nearest_word(std::string_view word, std::span<const std::string_view> known);

// "512 B", "3.9 KiB", "-1.2 GiB".
std::string format_bytes(double bytes);

// "1 object", "3 objects", "2 processes".
std::string count_text(uint64_t count, std::string_view thing);

}  // namespace gyre
