#pragma once

#include <sys/types.h>

#include <optional>

#include "profiler/buffer/invitation.h"

namespace gyre::control {

// A recording that a process is inside of, as a descendant of one that is being recorded.
struct EnclosingRecording {
  std::optional<buffer::Invitation> invitation;  // empty if its collector has ended, or refuses
};

// Looks in this process's environment, and then among the ancestors of `pid`. Those matter where a parent has
// passed on LD_PRELOAD and no invitation, as one does that runs programs without libc.
std::optional<EnclosingRecording> find_enclosing_recording(pid_t pid);

}  // namespace gyre::control
