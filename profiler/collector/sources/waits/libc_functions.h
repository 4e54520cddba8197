#pragma once

#include "profiler/collector/history/code.h"

namespace gyre::collector {

// Where a module has those functions of glibc that sleep on a futex. It reads the symbol table by itself,
// since the main thread must not wait while a Module reads debug information.
class LibcFunctions {
 public:
  enum Role : uint8_t {
    kOther,
    kSystemCall,  // syscall(), so the futex is its caller's business
    kMutex,
    kReadWriteLock,
    kCondition,
    kBarrier,
    kInternalLock,  // of malloc, a FILE and the like
  };

  explicit LibcFunctions(const Module& module);

  bool has_glibc() const { return has_glibc_; }
  // By an offset in the module.
  Role role_at(uint64_t offset) const;
  // Where a thread's descriptor has its id, as glibc publishes it for debuggers.
  std::optional<uint32_t> tid_offset() const { return tid_offset_; }

 private:
  symbols::RangeMap<Role> roles_;
  bool has_glibc_ = false;
  std::optional<uint32_t> tid_offset_;
};

}  // namespace gyre::collector
