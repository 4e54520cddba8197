#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gyre::gecko {

// A frame's location string, taken apart by Firefox Profiler's rules.
struct Location {
  enum Form : uint8_t {
    kLabel,    // anything else
    kAddress,  // 0x7f3a10
    kNative,   // name (in library)
    kSource,   // name (place:line:column)[source], of which only the place and the line must be there
  };

  Form form = kLabel;
  std::string_view name = {};
  std::string_view place = {};  // a library, or the address of a script
  uint32_t line = 0;
  std::optional<uint32_t> column = {};
  std::optional<uint32_t> source = {};
};

Location parse_location(std::string_view text);

// The same for a frame whose library is known from its address. This gives the true name of the library, and
// the right function even where an older gyre wrote a library's name that Firefox Profiler's rules misread.
Location parse_location(std::string_view text, std::string_view library);

// The format has no escapes. So these write a look-alike for each character that would make Firefox Profiler
// split the string in the wrong place, or add a zero-width space.
std::string function_location(std::string_view name, std::string_view library);
std::string function_location(std::string_view name, std::string_view library, uint32_t line,
                              uint32_t source);
std::string label_location(std::string_view label);

}  // namespace gyre::gecko
