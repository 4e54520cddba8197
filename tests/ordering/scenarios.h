#pragma once

#include <span>

#include "tests/ordering/explorer.h"

namespace gyre::ordering {

// A small program whose executions are known, to hold the explorer against. It requires what a
// sequentially consistent machine would give.
struct Litmus {
  Scenario scenario;
  bool can_fail;
  size_t executions;  // if it cannot
};
std::span<const Litmus> litmus_tests();

// The product's lock-free structures in use.
std::span<const Scenario> scenarios();

}  // namespace gyre::ordering
