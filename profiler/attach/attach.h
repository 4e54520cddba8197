#pragma once

#include <string>

#include "profiler/attach/remote_call/pause.h"
#include "profiler/buffer/invitation.h"

// Loads libgyre.so into a running process. One of its threads is stopped at a safe moment, and made to call
// dlopen and then the library, while the others keep running. See "Attach" in docs/architecture.md.
namespace gyre::attach {

// Makes the process join the recording that `invitation` names, and returns the longest pause of any thread.
// Throws an Error that names the cause and the way out. It raises the caller's priority, so call it in a
// child process. Threads that cannot be stopped yet are left to a background process, which ends with the
// caller's parent.
Pause attach(pid_t pid, const buffer::Invitation& invitation, const std::string& library);

}  // namespace gyre::attach
