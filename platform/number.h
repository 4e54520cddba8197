#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace gyre {

// The number that all of `text` spells, if it fits. An integer may be followed by its base.
template <class Number>
std::optional<Number> parse_number(std::string_view text, auto... base) {
  Number number{};
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number, base...);
  return error == std::errc() && rest == text.end() ? std::optional(number) : std::nullopt;
}

}  // namespace gyre
