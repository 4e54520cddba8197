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

// Whether a program run from here could load gyre, which would not know of the filters, and live.
bool sandbox_spares_new_agent();

}  // namespace gyre::agent
