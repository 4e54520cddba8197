#pragma once

namespace gyre::agent::allocations {

enum class Reach {
  kExported,  // malloc is gyre's
  kRebound,   // the allocator is ahead of gyre
  kNone,      // it is in the executable, whose own calls go through no table
};

// Binds to gyre those functions of the allocator that its exported ones do not hide. Only the first call
// does anything. It takes the loader's lock.
Reach bind_allocator();

}  // namespace gyre::agent::allocations
