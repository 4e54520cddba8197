// RapidJSON's parser, made safe for any input. Include this, or json/document.h, in place of its own header.
#pragma once

#include <rapidjson/internal/strtod.h>

#include "json/allocator.h"

// In RapidJSON 1.1 the decimal exponent of a number such as 0.0000000001e-2147483639 overflows, and then
// indexes a table of powers. The parser refuses every exponent that is truly above 308.
namespace rapidjson::internal {
inline double BoundedStrtod(double digits, int exponent) {
  return exponent >= -1000 && exponent <= 308 ? StrtodNormalPrecision(digits, exponent) : 0;
}
}  // namespace rapidjson::internal

#define StrtodNormalPrecision BoundedStrtod
#include <rapidjson/reader.h>
#undef StrtodNormalPrecision
