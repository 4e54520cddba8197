#pragma once

namespace gyre::agent::allocations {

enum class Reach {
  kExported,  // malloc is gyre's
  kRebound,   // the allocator is ahead of gyre
  kNone,      // it is in the executable, whose own calls go through no table
};

// Binds the allocator's functions to gyre, also for modules that look past its exported ones, as those that
// are opened with RTLD_DEEPBIND do. Only the first call does anything. It takes the loader's lock.
Reach bind_allocator();

// Fills in the targets of `exported_route`.
void find_exported_targets();

// Lets the modules that are loaded now call the allocator directly, until `bind_allocator` is called.
void bypass_wrappers();

}  // namespace gyre::agent::allocations
