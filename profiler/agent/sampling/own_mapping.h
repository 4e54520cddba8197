#pragma once

#include <sys/mman.h>

#include "platform/signal_safe/syscall.h"
#include "profiler/buffer/own_memory.h"

namespace gyre::agent {

// Zeroed memory that is never freed, and that heap snapshots leave out. Null on failure.
inline char* map_own(size_t size, int more_flags = 0) {
  constexpr size_t kHeaderSize = 64;
  char* memory =
      sys::map(nullptr, kHeaderSize + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | more_flags);
  if (memory == nullptr) return nullptr;
  reinterpret_cast<buffer::OwnMemory*>(memory)->mark(memory, kHeaderSize + size);
  return memory + kHeaderSize;
}

}  // namespace gyre::agent
