#pragma once

#include <sys/types.h>

#include <exception>

namespace gyre {

// Throws an Error if the process is gone, or all its threads are on their way out.
void fail_if_ended(pid_t pid);

// Runs `work` and returns its result. If the process ends meanwhile, any step can fail with a misleading
// error: without its memory it looks private, or seems to have no libraries. So when `work` throws and the
// process has ended, this throws that error instead.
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
