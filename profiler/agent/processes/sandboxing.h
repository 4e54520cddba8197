#pragma once

#include <linux/filter.h>

// What gyre does about the seccomp filters that the program installs.
namespace gyre::agent {

// Make one just before the call that installs `filter`, or strict mode if it is null.
class SandboxEntry {
 public:
  explicit SandboxEntry(const sock_fprog* filter);
  // Call if the kernel refused.
  void cancel() const;
  // Call if it did not.
  static void confirm();

 private:
  int remembered_ = -1;
};

// Hold one while installing a filter on all threads. It waits until gyre has no thread borrowed.
class ScopedGatePassage {
 public:
  ScopedGatePassage();
  ScopedGatePassage(const ScopedGatePassage&) = delete;
  ScopedGatePassage& operator=(const ScopedGatePassage&) = delete;
  ~ScopedGatePassage();

  static void after_fork();
};

// Whether a program run from here could load gyre, which would not know of the filters, and live.
bool sandbox_spares_new_agent();

}  // namespace gyre::agent
