#pragma once

#include <optional>

#include "platform/cpu/frame_rule.h"
#include "platform/cpu/unwind_rule.h"
#include "platform/elf/address_space.h"

// What a walk from outside a process leaves to the CPU. Each CPU has its own walk_steps.cpp.
namespace gyre::cpu {

// The same rule in one word, if the signal handler can apply it.
std::optional<UnwindRule> packed(const FrameRule& rule);

// A step by the frame pointer may give only a bound for the caller's stack pointer. `finish_step` notes that
// in the caller's registers, and `correct_stack_pointer` finds the true value from the caller's own rule.
void finish_step(const FrameRule& rule, Registers& caller);
void correct_stack_pointer(const FrameRule& rule, Registers& frame);

// Whether these are the registers that a program's entry point has cleared before it jumped to its first
// function.
bool is_past_root(const Registers& caller);

// Whether `ip` is in the stub to which a signal handler returns, and the rule for that.
bool returns_from_signal(AddressSpace& code, uint64_t ip);
FrameRule signal_frame_rule();

}  // namespace gyre::cpu
