// RapidJSON's DOM for the tests: a missing member or a wrong type throws.
#pragma once

#include <stdexcept>
#include <string>

#define RAPIDJSON_ASSERT_THROWS
#define RAPIDJSON_ASSERT(condition) \
  ((condition) ? void() : throw std::runtime_error("unexpected JSON: " #condition))
// Keeps these templates apart from the product's, which are compiled with other assertions.
#define RAPIDJSON_NAMESPACE checked_json
#include <rapidjson/document.h>

namespace gyre::test {

using Json = checked_json::Value;

checked_json::Document parse_json(const std::string& text);

// A string as it is, and any other value as JSON.
std::string text_of(const Json& value);

}  // namespace gyre::test
