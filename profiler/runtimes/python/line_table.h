#pragma once

#include <cstdint>
#include <string_view>

namespace gyre::runtimes::python {

struct FoundLine {
  int32_t delta = 0;     // from the function's first line
  uint32_t bytes = 0;    // of the table that decide it
  bool is_found = true;  // false if the table ends before the instruction
};

// Looks up the instruction at the byte `offset` in a code object's line table, whose bytes may be anything.
// An instruction that the compiler has given no line counts for the line before it.
FoundLine find_line(uint32_t minor_version, std::string_view table, uint64_t offset);

}  // namespace gyre::runtimes::python
