#pragma once

#include <compare>
#include <cstdint>

namespace gyre::attach {

// How long gyre kept a thread from the program: the nanoseconds from asking it to stop until resuming it.
struct Pause {
  int64_t length = 0;
  int64_t in_queue = 0;  // the part of that time which the thread spent waiting for a CPU

  auto operator<=>(const Pause&) const = default;
};

}  // namespace gyre::attach
