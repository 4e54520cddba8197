#pragma once

#include <vector>

#include "platform/cpu/registers.h"
#include "profiler/stacks/code.h"
#include "profiler/stacks/stack_memory.h"

namespace gyre::stacks {

// Walks a stack from outside its process, and fills `frames` from the innermost out. Any register but the
// instruction and stack pointers may be unknown, as most are for a thread that is blocked and not traced.
// `frame_registers` gets each frame's registers. In a caller, only those that calls preserve mean anything.
WalkEnd walk(const cpu::Registers& registers, StackMemory& memory, Code& code,
             std::vector<StackFrame>& frames, std::vector<cpu::Registers>* frame_registers = nullptr);

}  // namespace gyre::stacks
