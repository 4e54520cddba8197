#include "platform/text.h"

#include <fmt/format.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

namespace gyre {
namespace {

// Calls `visit(code point, its bytes)` for each character.
template <class Visit>
void for_each_character(std::string_view bytes, Visit visit) {
  while (!bytes.empty()) {
    rapidjson::MemoryStream stream(bytes.data(), bytes.size());
    unsigned code_point = 0;
    if (rapidjson::UTF8<>::Decode(stream, &code_point)) {
      visit(code_point, bytes.substr(0, stream.Tell()));
      bytes.remove_prefix(stream.Tell());
    } else {
      visit(0xfffd, "\xef\xbf\xbd");
      bytes.remove_prefix(1);
    }
  }
}

// Unicode's Bidi_Control characters, and its line and paragraph separators.
bool changes_layout(unsigned code_point) {
  return code_point == 0x061c || code_point == 0x200e || code_point == 0x200f ||
         (code_point >= 0x2028 && code_point <= 0x202e) || (code_point >= 0x2066 && code_point <= 0x2069);
}

struct Unit {
  std::string_view suffix;
  double factor;
};

std::optional<int64_t> parse_quantity(std::string_view text, std::span<const Unit> units) {
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  for (const Unit& unit : units) {
    const double value = number * unit.factor;
    if (std::string_view(rest, end) == unit.suffix && value >= 0 && value < 1e18) return std::llround(value);
  }
  return std::nullopt;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (std::toupper(letter) == std::toupper(to[i - 1]) ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  for_each_character(bytes, [&](unsigned, std::string_view character) { text += character; });
  return text;
}

std::string printable(std::string_view bytes) {
  std::string text;
  for_each_character(bytes, [&](unsigned code_point, std::string_view character) {
    if (code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0)) {
      text += fmt::format("\\x{:02x}", code_point);
    } else if (changes_layout(code_point)) {
      text += fmt::format("\\u{:04x}", code_point);
    } else {
      text += character;
    }
  });
  return text;
}

std::optional<int64_t> parse_duration(std::string_view text) {
  static constexpr Unit kUnits[] = {{"ns", 1},  {"us", 1e3}, {"ms", 1e6},
                                    {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
  return parse_quantity(text, kUnits);
}

std::optional<uint64_t> parse_size(std::string_view text) {
  static constexpr Unit kUnits[] = {{"", 1}, {"K", 0x1p10}, {"k", 0x1p10}, {"M", 0x1p20}, {"G", 0x1p30}};
  return parse_quantity(text, kUnits);
}

std::string_view nearest_word(std::string_view word, std::span<const std::string_view> known) {
  const auto distance = [&](std::string_view other) {
    return std::pair(edit_distance(word, other), word != other);
  };
  const std::string_view nearest = std::ranges::min(known, {}, distance);
  return distance(nearest).first <= std::max<size_t>(2, word.size() / 3) ? nearest : "";
}

std::string format_bytes(double bytes) {
  if (std::abs(bytes) < 1024) return fmt::format("{:.0f} B", bytes);
  std::string_view prefixes = "KMGTPE";
  bytes /= 1024;
  while (std::abs(bytes) >= 1023.95 && prefixes.size() > 1) {
    bytes /= 1024;
    prefixes.remove_prefix(1);
  }
  return fmt::format("{:.1f} {}iB", bytes, prefixes[0]);
}

std::string count_text(uint64_t count, std::string_view thing) {
  return fmt::format("{} {}{}", count, thing, count == 1 ? "" : thing.ends_with('s') ? "es" : "s");
}

}  // namespace gyre
