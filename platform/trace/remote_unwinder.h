#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "platform/unwind/unwinder.h"

namespace gyre {

// Walks the stacks of another process's threads, which must not run meanwhile.
// Needs the right to read that process's memory.
class RemoteUnwinder {
 public:
  struct Module {
    LoadedModule loaded;
    std::string path;
  };

  explicit RemoteUnwinder(pid_t pid);
  ~RemoteUnwinder();

  // Fills `frames` from the innermost out, and returns whether it reached the outermost. The frame
  // pointer may be unknown, as it is for a thread that is blocked and not traced.
  bool walk(pid_t tid, const cpu::Registers& registers, std::vector<StackFrame>& frames);

  // By a frame's module id, which is not 0. Ids stay valid after `forget_modules`.
  const Module& module(uint16_t id) const;

  // Reads the process's mappings now, which can be slow, so that later walks do not have to.
  void read_mappings_ahead();

  // Call when the process has unloaded a library.
  void forget_modules();

 private:
  class Process;
  std::unique_ptr<Process> process_;
};

}  // namespace gyre
