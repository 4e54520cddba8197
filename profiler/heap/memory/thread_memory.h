#pragma once

#include <string>
#include <vector>

#include "platform/cpu/trace/traced_registers.h"
#include "platform/unwind/unwinder.h"
#include "profiler/heap/memory/modules.h"

namespace gyre::heap {

// A thread, as the pause found it.
struct ThreadState {
  static ThreadState of_stopped(pid_t tid, std::string name, const TracedRegisters& registers,
                                const std::vector<uint64_t>& vector_words);

  pid_t tid = 0;
  std::string name;
  uint64_t lowest_live = 0;     // its stack pointer, less what a leaf function may use below that
  uint64_t thread_pointer = 0;  // 0 if it was not stopped
  std::vector<uint64_t> registers;
  std::vector<StackFrame> frames;               // innermost first
  std::vector<cpu::Registers> frame_registers;  // as far as the walk has recovered them
  bool frames_complete = false;
};

// Where a thread keeps its things. What is not known is empty.
struct ThreadMemory {
  // The two parts of `locals`.
  AddressRange variables() const;
  AddressRange descriptor() const;

  const ThreadState* state = nullptr;  // null for one that has ended, whose stack glibc keeps for the next
  uint64_t control_block = 0;          // where its thread pointer points
  AddressRange stack;                  // all of it, live or not
  AddressRange locals;  // thread-local variables, the control block and glibc's `struct pthread`
};

std::vector<ThreadMemory> locate_threads(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings,
                                         const Modules& modules, const std::vector<ThreadState>& states);

}  // namespace gyre::heap
