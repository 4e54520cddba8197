#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <vector>

#include "platform/process/proc.h"
#include "profiler/stacks/stack_walker.h"

namespace gyre::stacks {

// Walks the stacks of a process's threads, which must not run meanwhile. It is for the commands that have no
// collector to find the modules' files, and reads the modules from the process's memory.
class RemoteUnwinder final : private Code {
 public:
  explicit RemoteUnwinder(pid_t pid);
  ~RemoteUnwinder();

  // Reads the process's mappings and its program's unwind table. That can be slow, so call it before stopping
  // threads. A walk knows only the code that was mapped at the last call of this or the next method.
  void prepare();
  void use_mappings(std::vector<proc::Mapping> mappings);

  // Fills `frames` from the innermost out, and returns whether it reached the outermost.
  bool walk(pid_t tid, const cpu::Registers& registers, std::vector<StackFrame>& frames,
            std::vector<cpu::Registers>* frame_registers = nullptr);

 private:
  struct Module;

  Place find(uintptr_t address, bool may_search) override;

  const pid_t pid_;
  pid_t reader_;  // a thread through which the memory can be read
  std::vector<proc::Mapping> mappings_;
  std::map<std::pair<uintptr_t, ino_t>, std::unique_ptr<Module>> modules_;  // by start and inode
};

}  // namespace gyre::stacks
