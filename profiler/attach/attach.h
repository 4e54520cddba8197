#pragma once

#include <string>

#include "profiler/attach/pause.h"
#include "profiler/buffer/invitation.h"

// Loads libgyre.so into a running process. One of its threads is stopped at a safe moment and made to call
// dlopen and the library; the others run on. See docs/attach.md.
namespace gyre::attach {

// Has the process join the recording of `invitation`. Throws an Error that names the cause and the way out.
// Raises the caller's priority, so call it in a child process. Threads that cannot be stopped yet are left to
// a further process, which ends with the caller's parent. Returns the longest pause of any thread.
Pause attach(pid_t pid, const buffer::Invitation& invitation, const std::string& library);

}  // namespace gyre::attach
