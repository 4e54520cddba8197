#pragma once

#include <cstdint>

// Sends the collector a descriptor of each library as it is loaded, so that it can read the symbols. A
// program may delete the file, or close its memfd, as soon as dlopen returns, and from then on only root
// could open it.
namespace gyre::agent {

// Sends the libraries that are loaded already. Later ones are sent from `__gmon_start__` as they are
// initialised.
void offer_first_libraries();
void offer_library_at(uintptr_t address);

}  // namespace gyre::agent
