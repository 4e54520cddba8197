#include "json/gecko_location.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <charconv>
#include <initializer_list>

namespace gyre::gecko {
namespace {

constexpr size_t kNotFound = std::string_view::npos;
constexpr std::string_view kZeroWidthSpace = "\u200b";
constexpr std::string_view kIn = " (in ";
constexpr std::string_view kThunk = "non-virtual thunk to ";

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

// Firefox Profiler drops this prefix from a name of the form kNative.
std::string_view without_thunk(std::string_view name) {
  return name.substr(name.starts_with(kThunk) ? kThunk.size() : 0);
}

// "name (in library)"
std::optional<Location> bare_native(std::string_view text) {
  if (!text.ends_with(')')) return std::nullopt;
  text.remove_suffix(1);
  const size_t earliest = text.rfind(')') + 1;
  const size_t found = text.substr(earliest).rfind(kIn);
  if (found == kNotFound) return std::nullopt;
  const std::string_view name = without_thunk(text.substr(0, earliest + found));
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

std::string on_one_line(std::string_view text) {
  return absl::StrReplaceAll(std::string(text), {{"\n", "␊"}, {"\r", "␍"}, {"\u2028", "␤"}, {"\u2029", "␤"}});
}

std::string written_library(std::string_view library) {
  std::string text = absl::StrReplaceAll(on_one_line(library), {{"(", "（"}, {")", "）"}, {" -> ", " → "}});
  if (std::string_view rest = text; take_number(rest, ":")) text.replace(rest.size(), 1, "：");
  return text;
}

// `ending` is all that follows the name.
std::string join(std::string_view name, const std::string& ending) {
  std::string start = on_one_line(name);
  if (start.starts_with("0x")) start.insert(0, kZeroWidthSpace);
  if (start.find(kIn) != kNotFound && parse_location(start + ending).name != start)
    start = absl::StrReplaceAll(start, {{std::string(kIn), " (\u200bin "}});
  return start + ending;
}

// Either of gyre's two forms, if its library is written as `place`.
std::optional<Location> split_before(std::string_view text, std::string_view place) {
  Location location{.form = Location::kNative};
  std::string ending = fmt::format("{}{})", kIn, place);
  if ((location.source = take_number(text, "[", "]"))) {
    const auto line = take_number(text, ":", ")");
    if (!line) return std::nullopt;
    location.form = Location::kSource;
    location.line = *line;
    ending = fmt::format(" ({}", place);
  }
  if (!text.ends_with(ending)) return std::nullopt;
  text.remove_suffix(ending.size());
  if (text.starts_with(kZeroWidthSpace)) text.remove_prefix(kZeroWidthSpace.size());
  location.name = location.form == Location::kNative ? without_thunk(text) : text;
  return location;
}

}  // namespace

Location parse_location(std::string_view text) {
  if (text.starts_with("0x")) return {.form = Location::kAddress, .name = text};
  if (has_line_break(text)) return {.name = text};
  if (const auto location = native(text)) return *location;
  return with_source(text).value_or(Location{.name = text});
}

Location parse_location(std::string_view text, std::string_view library) {
  auto location = split_before(text, library);
  if (!location) location = split_before(text, written_library(library));
  if (!location) return parse_location(text);
  location->place = library;
  return *location;
}

std::string function_location(std::string_view name, std::string_view library) {
  return join(name, fmt::format("{}{})", kIn, written_library(library)));
}

std::string function_location(std::string_view name, std::string_view library, uint32_t line,
                              uint32_t source) {
  return join(name, fmt::format(" ({}:{})[{}]", written_library(library), line, source));
}

std::string label_location(std::string_view label) {
  // Firefox Profiler lets a line break be in a library's name, where parse_location sees a label.
  const Location::Form form =
      parse_location(label.find(kIn) == kNotFound ? std::string(label) : on_one_line(label)).form;
  if (!label.empty() && form == Location::kLabel) return std::string(label);
  return fmt::format("{}{}{}", form == Location::kAddress ? kZeroWidthSpace : "", label, kZeroWidthSpace);
}

}  // namespace gyre::gecko
