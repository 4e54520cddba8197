#include "json/gecko_location.h"

#include <charconv>

namespace gyre::gecko {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

// If `text` ends in `before`, digits and `after`, removes them and returns the number.
std::optional<uint32_t> take_number(std::string_view& text, std::string_view before,
                                    std::string_view after = "") {
  if (!text.ends_with(after)) return std::nullopt;
  const std::string_view rest = text.substr(0, text.size() - after.size());
  const size_t digits = rest.find_last_not_of("0123456789") + 1;
  if (digits == rest.size() || !rest.substr(0, digits).ends_with(before)) return std::nullopt;
  uint32_t number = UINT32_MAX;
  std::from_chars(rest.data() + digits, rest.data() + rest.size(), number);
  text = rest.substr(0, digits - before.size());
  return number;
}

// "name (in library)"
std::optional<Location> bare_native(std::string_view text) {
  constexpr std::string_view kIn = " (in ";
  constexpr std::string_view kThunk = "non-virtual thunk to ";
  if (!text.ends_with(')')) return std::nullopt;
  text.remove_suffix(1);
  const size_t earliest = text.rfind(')') + 1;
  const size_t found = text.substr(earliest).rfind(kIn);
  if (found == kNotFound) return std::nullopt;
  std::string_view name = text.substr(0, earliest + found);
  if (name.starts_with(kThunk)) name.remove_prefix(kThunk.size());
  return Location{
      .form = Location::kNative, .name = name, .place = text.substr(earliest + found + kIn.size())};
}

// That, alone or followed by " + 1234" or " (file:line)".
std::optional<Location> native(std::string_view text) {
  if (std::string_view rest = text; take_number(rest, " + ")) return bare_native(rest);
  if (const size_t colon = text.rfind(':'); colon != kNotFound && text.ends_with(')')) {
    for (size_t end = colon; (end = text.substr(0, end).rfind(") (")) != kNotFound;) {
      if (auto location = bare_native(text.substr(0, end + 1))) return location;
    }
  }
  return bare_native(text);
}

std::optional<Location> with_source(std::string_view text) {
  Location location{.form = Location::kSource, .source = take_number(text, "[", "]")};
  const bool named = text.ends_with(')');
  const auto last = take_number(text, ":", named ? ")" : "");
  if (!last || text.empty()) return std::nullopt;
  if (named) {
    const size_t open = text.substr(0, text.size() - 1).rfind(" (");
    if (open == kNotFound) return std::nullopt;
    location.name = text.substr(0, open);
    text.remove_prefix(open + 2);
  }
  location.line = *last;
  std::string_view rest = text;
  if (const auto line = take_number(rest, ":"); line && !rest.empty()) {
    location.line = *line;
    location.column = last;
    text = rest;
  }
  const size_t arrow = text.rfind(" -> ");
  location.place = arrow == kNotFound ? text : text.substr(arrow + 4);
  return location;
}

bool has_line_break(std::string_view text) {
  return text.find('\n') != kNotFound || text.find('\r') != kNotFound || text.find("\u2028") != kNotFound ||
         text.find("\u2029") != kNotFound;
}

}  // namespace

Location parse_location(std::string_view text) {
  if (text.starts_with("0x")) return {.form = Location::kAddress, .name = text};
  if (has_line_break(text)) return {.name = text};
  if (const auto location = native(text)) return *location;
  return with_source(text).value_or(Location{.name = text});
}

}  // namespace gyre::gecko
