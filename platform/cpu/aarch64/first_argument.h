#pragma once

#include <optional>

#include "platform/cpu/registers.h"

namespace gyre::cpu {

// The memory of a thread that has just made a system call.
class CallSite {
 public:
  virtual bool load(uintptr_t address, uint32_t& value) const = 0;

 protected:
  ~CallSite() = default;
};

// The first argument of the system call that has just overwritten it, if the instructions that lead straight
// up to the call, or to its wrapper, show where it came from, and it is still there.
std::optional<uint64_t> trace_first_argument(const Registers& after, const CallSite& site);
// For a thread of this process.
std::optional<uint64_t> trace_first_argument(const ucontext_t& after, ProbePage probe_page);

}  // namespace gyre::cpu
