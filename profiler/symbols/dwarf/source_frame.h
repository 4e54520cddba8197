#pragma once

#include <cstdint>
#include <string>

namespace gyre::symbols {

// One function at an address: the real one, or one that was inlined into it.
struct SourceFrame {
  std::string function;        // demangled; "libz.so.1+0x5a10" where the function has no name
  std::string file;            // the file that defines the function; empty if unknown
  uint32_t function_line = 0;  // where the function begins; 0 if unknown
  uint32_t line = 0;           // the line in `file` that is running or calling; 0 if unknown
  bool named = true;           // false for a name made from an offset
};

}  // namespace gyre::symbols
