// Two runs of a program on the same input do the same things in the same order, at a speed that wanders.
// If they are cut at the same points of their work, what varies from piece to piece cancels between them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace gyre::report {

struct Alignment {
  // Where each piece ends, in steps.
  std::vector<size_t> before_ends, after_ends;
  // From 0, for runs whose order of work has nothing in common, to 1 for an exact repeat.
  double agreement = 0;
};

// The runs have the same number of steps, at least one for each piece. A step says what the program did.
// Runs that do not agree are cut into equal pieces.
Alignment align(std::span<const uint32_t> before, std::span<const uint32_t> after, size_t pieces);

}  // namespace gyre::report
