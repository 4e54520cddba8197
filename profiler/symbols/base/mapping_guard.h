#pragma once

#include <csignal>

namespace gyre::symbols {

// While one exists, this thread reads zeros from the part of a mapped file that has been cut off,
// where it would have died of SIGBUS. What it made of them is for the caller to throw away.
class MappingGuard {
 public:
  MappingGuard();
  MappingGuard(const MappingGuard&) = delete;
  MappingGuard& operator=(const MappingGuard&) = delete;
  ~MappingGuard();

 private:
  sigset_t previous_mask_{};
};

}  // namespace gyre::symbols
