#pragma once

#include <csignal>

extern "C" {

// Calls `function(argument)` on the stack that ends at `top`, which is 16-byte aligned.
void gyre_call_on_stack(void* argument, void (*function)(void*), void* top);

// Moves to the signal frame at `frame`, sets the signal mask and enters `handler` as the kernel would.
// `frame` is as SignalFrame::enter passes it. A null `mask` leaves the mask as it is.
[[noreturn]] void gyre_enter_signal_handler(int signal, siginfo_t* info, void* context, void* frame,
                                            void* handler, const uint64_t* mask);
}
