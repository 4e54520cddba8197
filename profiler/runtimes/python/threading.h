// What the `threading` module knows of a thread: its name, and what it waits for.
#pragma once

#include "profiler/runtimes/interface/runtime.h"
#include "profiler/runtimes/python/layout.h"

namespace gyre::runtimes::python {

// The module starts a thread in Thread._bootstrap, so the name is `self._name` in the outermost frame. Empty
// for any other thread. The text is in `out`.
std::string_view read_thread_name(const Layout& layout, Memory& memory, uintptr_t outermost_frame,
                                  std::span<char> out);

// Python's locks, conditions, queues and joins all sleep on a semaphore. They are told apart by the function
// of the module that waits, or else by the object that has the semaphore.
Wait explain_semaphore(const Layout& layout, Memory& memory, const Sleeper& sleeper,
                       uintptr_t innermost_frame, std::span<char> text);

}  // namespace gyre::runtimes::python
