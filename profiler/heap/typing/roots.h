#pragma once

#include <string>
#include <vector>

#include "profiler/heap/typing/program_types.h"

namespace gyre::heap {

// Where two chains are equally short, the one from the earlier kind is shown.
enum class RootKind { kGlobal, kThreadLocal, kStack, kRegisters, kOtherMemory };
inline constexpr std::string_view kRootKindNames[] = {"(globals)", "(thread-local data)", "(stacks)",
                                                      "(registers)", "(other memory)"};

// A variable, a frame or a mapping that points to blocks.
struct Root {
  struct Pointer {
    uint32_t index;  // of the word in the root
    uint64_t value;
  };

  RootKind kind;
  std::string name;    // "g_sessions", or "thread 812 (worker): serve(int)"
  std::string holder;  // the same without what changes from run to run, for the names of blocks
  // Those that have a type, and a name only if it says more than the root's.
  std::vector<Variable> variables = {};
  std::vector<Pointer> pointers = {};  // outside those variables
};

// Scans all memory outside the heap. Left out are the dead parts of stacks, and what belongs to gyre.
std::vector<Root> find_roots(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings,
                             const Modules& modules, const std::vector<ThreadMemory>& threads,
                             const Heap& heap, ProgramTypes& types);

}  // namespace gyre::heap
