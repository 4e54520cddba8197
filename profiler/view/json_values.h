// Access to JSON from a stranger: whatever is missing or has another type reads as empty.
#pragma once

#include <charconv>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "json/document.h"

namespace gyre::view {

using json::Value;

// These three keep the constness of their argument, and pass a null on.
template <class V>
V* member(V* object, const char* name) {
  return object != nullptr && object->IsObject() && object->HasMember(name) ? &(*object)[name] : nullptr;
}

template <class V>
std::span<V> elements(V* array) {
  return array != nullptr && array->IsArray() ? std::span<V>(array->Begin(), array->Size()) : std::span<V>();
}

template <class V>
V* element(V* array, std::optional<uint64_t> index) {
  const auto all = elements(array);
  return index && *index < all.size() ? &all[*index] : nullptr;
}

inline std::string_view text(const Value* value) {
  return value != nullptr && value->IsString()
             ? std::string_view(value->GetString(), value->GetStringLength())
             : "";
}

inline std::optional<uint64_t> natural(const Value* value) {
  return value != nullptr && value->IsUint64() ? std::optional(value->GetUint64()) : std::nullopt;
}

// From a string such as "0x1f".
inline std::optional<uint64_t> hexadecimal(const Value* value) {
  const std::string_view digits = text(value);
  if (!digits.starts_with("0x")) return std::nullopt;
  uint64_t number = 0;
  const auto [rest, error] = std::from_chars(digits.data() + 2, digits.data() + digits.size(), number, 16);
  return error == std::errc() && rest == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

}  // namespace gyre::view
