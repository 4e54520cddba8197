#pragma once

#include <string>

#include "tests/support/files.h"

namespace gyre::test {

// gyre as `cmake --install` leaves it, outside the checkout, where the unprivileged user can run it.
class Installation {
 public:
  Installation();

  const std::string& prefix() const { return prefix_.path(); }
  std::string gyre() const { return prefix_ / "bin/gyre"; }
  std::string library() const { return prefix_ / "lib/libgyre.so"; }
  std::string preload() const { return "LD_PRELOAD=" + library(); }

 private:
  TempDir prefix_;
};

}  // namespace gyre::test
