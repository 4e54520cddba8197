#pragma once

#include <atomic>

#include "platform/unwind/local_memory.h"
#include "profiler/runtimes/interface/runtime.h"

// The language runtimes that this process has loaded. Each is recognised when the unwinder first meets its
// module, so the very first sample in it has its frames, and no call of dlopen has to be seen.
namespace gyre::agent {

struct KnownRuntime {
  runtimes::Range module;
  uint64_t identity;  // of the module
  runtimes::Recognition recognition;
  std::atomic<bool> is_loaded;  // false once another module has been met in its place
};

// Call for each module that the unwinder meets, on one thread at a time.
void look_for_runtime(const LoadedModule& module);

std::span<const KnownRuntime> known_runtimes();

// This process's memory. The live part of the thread's stack is known to be readable, and each other page is
// probed once.
class OwnMemory final : public runtimes::Memory {
 public:
  explicit OwnMemory(StackBounds live_stack = {}) : Memory(true), stack_(live_stack) {}

 private:
  const char* fetch(uintptr_t address, size_t size) override;

  bool is_readable(uintptr_t page);

  StackBounds stack_;
  uintptr_t readable_pages_[128] = {};  // a hash set
};

}  // namespace gyre::agent
