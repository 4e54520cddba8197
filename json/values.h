// Access to JSON from a stranger: whatever is missing or has another type reads as empty.
#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "json/document.h"
#include "platform/number.h"

namespace gyre::json {

inline std::optional<uint64_t> natural(const Value* value) {
  return value != nullptr && value->IsUint64() ? std::optional(value->GetUint64()) : std::nullopt;
}

// These three keep the constness of their argument, and pass a null on.
template <class V>
V* member(V* object, const char* name) {
  if (object == nullptr || !object->IsObject()) return nullptr;
  const auto found = object->FindMember(name);
  return found == object->MemberEnd() ? nullptr : &found->value;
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

// NaN for anything but a number.
inline double number(const Value* value) {
  return value != nullptr && value->IsNumber() ? value->GetDouble() : NAN;
}

inline std::string_view text(const Value* value) {
  return value != nullptr && value->IsString()
             ? std::string_view(value->GetString(), value->GetStringLength())
             : "";
}

// From a string such as "0x1f".
inline std::optional<uint64_t> hexadecimal(const Value* value) {
  const std::string_view digits = text(value);
  return digits.starts_with("0x") ? parse_number<uint64_t>(digits.substr(2), 16) : std::nullopt;
}

}  // namespace gyre::json
