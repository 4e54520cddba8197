#pragma once

#include <span>

#include "profiler/runtimes/interface/runtime.h"

namespace gyre::runtimes {

// The languages whose frames gyre shows. A language's number, which the library sends to the collector, is
// its place in this list plus one.
std::span<const Language* const> languages();

// Null for 0, and for any other number that no language has.
inline const Language* language_of(size_t number) {
  return number - 1 < languages().size() ? languages()[number - 1] : nullptr;
}

// Asks each language whether the module is its interpreter, and fills in the answer's `language`.
Recognition recognise(Host& host, Memory& memory);

}  // namespace gyre::runtimes
