#pragma once

#include <csignal>

// gyre has to know when a handler of the program's has run: see interrupted_calls.h. So the kernel is given a
// stub, which notes the signal and jumps to the handler, with the same mask, flags and stack.
//
// A stub belongs to one handler for good. Code that reads it from the kernel, past gyre's wrappers, can
// therefore call it or install it again at any later time.
namespace gyre::agent {

// Returns `handler` itself if it is no function, is a stub already, or all stubs are taken.
sighandler_t behind_stub(sighandler_t handler);
// The reverse.
sighandler_t without_stub(sighandler_t installed);

}  // namespace gyre::agent
