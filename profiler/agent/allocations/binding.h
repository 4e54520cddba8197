#pragma once

namespace gyre::agent::allocations {

// How gyre's wrappers can get between the program and its allocator.
enum class Reach {
  kExported,  // gyre's exported malloc is the first in the loader's search order
  kRebound,   // the allocator comes before gyre, so its callers have to be rebound
  kNone,      // the allocator is in the executable, which calls it directly
};

// Rebinds the allocator's functions to gyre's wrappers. That also covers modules which skip gyre's exports,
// such as those opened with RTLD_DEEPBIND. Only the first call does anything. It takes the loader's lock.
Reach bind_allocator();

// Finds the functions that gyre's exported wrappers forward to, and stores them in `exported_route`.
void find_exported_targets();

// Saves the wrappers' cost when allocations are not sampled: the modules that are loaded now call the
// allocator directly, until `bind_allocator` is called.
void bypass_wrappers();

}  // namespace gyre::agent::allocations
