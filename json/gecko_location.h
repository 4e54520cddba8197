#pragma once

#include <cstdint>
#include <optional>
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

}  // namespace gyre::gecko
