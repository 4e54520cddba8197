#pragma once

#include <csignal>

// gyre must know when one of the program's signal handlers has run (interrupted_calls.h says why). So the
// kernel is given a stub in place of each handler. The stub marks the interrupted context, opens the clock
// signal if the handler's mask has it (see signal_masks.h), and jumps to the handler.
//
// A stub stays assigned to the same handler for ever. So code that bypasses gyre's wrappers, and reads a stub
// from the kernel, can call it or install it again at any later time.
namespace gyre::agent {

// The stub for `handler`. Returns `handler` itself if it is SIG_DFL, SIG_IGN, SIG_ERR or a stub, or if all
// stubs are taken.
sighandler_t behind_stub(sighandler_t handler);
// The handler behind a stub. Returns `installed` itself if it is no stub.
sighandler_t without_stub(sighandler_t installed);

// Tells the stubs of a handler's mask. They spend system calls only on a signal for which that has ever had a
// clock signal in it.
void note_handlers_mask(int signal, const sigset_t& mask);

}  // namespace gyre::agent
