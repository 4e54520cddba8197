#pragma once

#include <csignal>

// gyre must know when one of the program's signal handlers has run (interrupted_calls.h says why). So the
// kernel is given a stub in place of each handler. The stub marks the interrupted context and jumps to the
// handler, with the same mask, flags and stack.
//
// A stub stays assigned to the same handler for ever. So code that bypasses gyre's wrappers, and reads a stub
// from the kernel, can call it or install it again at any later time.
namespace gyre::agent {

// The stub for `handler`. Returns `handler` itself if it is SIG_DFL, SIG_IGN, SIG_ERR or a stub, or if all
// stubs are taken.
sighandler_t behind_stub(sighandler_t handler);
// The handler behind a stub. Returns `installed` itself if it is no stub.
sighandler_t without_stub(sighandler_t installed);

}  // namespace gyre::agent
