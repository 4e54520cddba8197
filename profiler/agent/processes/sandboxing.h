#pragma once

#include <linux/filter.h>

// Keeps the seccomp filters that the program installs from killing it for gyre's own system calls. Each
// filter is copied before it takes effect, and sys::call then skips any call that a copy forbids.
namespace gyre::agent {

// Copies a filter. Construct this just before the call that installs `filter`, or with null before strict
// mode is entered.
class SandboxEntry {
 public:
  explicit SandboxEntry(const sock_fprog* filter);
  // Call if the kernel has refused the filter.
  void cancel() const;
  // Call if the kernel has installed it.
  static void confirm();

 private:
  int remembered_ = -1;
};

// Hold one of these while installing a filter on all threads. It waits until `gyre record -p` has stopped
// making system calls on a borrowed thread. See buffer::SandboxGate.
class ScopedGatePassage {
 public:
  ScopedGatePassage();
  ScopedGatePassage(const ScopedGatePassage&) = delete;
  ScopedGatePassage& operator=(const ScopedGatePassage&) = delete;
  ~ScopedGatePassage();

  static void after_fork();
};

// Whether a program that is executed from here can safely load gyre. It inherits the filters, but its library
// has no copy of them, so they must not kill for any call that the library makes.
bool sandbox_spares_new_agent();

}  // namespace gyre::agent
