#pragma once

#include <sys/types.h>

#include <exception>

namespace gyre {

// Throws an Error if the process is gone, or all its threads are on their way out.
void fail_if_ended(pid_t pid);

// Returns what `work` does. A process that ends makes any step of that fail, in ways that point to other
// causes: without its memory, it looks private, or as if it had no libraries. So such a failure is renamed.
template <class Work>
auto unless_it_ends(pid_t pid, const Work& work) {
  try {
    return work();
  } catch (const std::exception&) {
    fail_if_ended(pid);
    throw;
  }
}

}  // namespace gyre
