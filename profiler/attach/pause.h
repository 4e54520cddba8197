#pragma once

#include <compare>
#include <cstdint>

namespace gyre::attach {

// In nanoseconds, from asking a thread to stop to letting it go.
struct Pause {
  int64_t length = 0;
  int64_t in_queue = 0;  // the part of that in which it was free to run, and waited for a CPU

  auto operator<=>(const Pause&) const = default;
};

}  // namespace gyre::attach
