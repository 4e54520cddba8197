#pragma once

#include <functional>

#include "tests/support/profile.h"

namespace gyre::test {

// A hypervisor now and then holds a CPU for tens of milliseconds, which the kernel may count as the job's.
// From outside, that time gets one sample. If the profile says so, it is made again. A silent or a lasting
// shortfall fails all the same.
inline Profile undisturbed(const std::function<Profile()>& make_recording) {
  for (int tries = 1;; ++tries) {
    Profile profile = make_recording();
    const Samples all = profile.samples();
    if (all.under("[kernel]").cpu_ms() + all.under("[not sampled]").cpu_ms() < 20 || tries == 3)
      return profile;
  }
}

}  // namespace gyre::test
