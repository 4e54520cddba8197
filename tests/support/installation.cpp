#include "tests/support/installation.h"

#include <cstdlib>

#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace gyre::test {

Installation::Installation() {
  if (const char* unpacked = std::getenv("TEST_PREFIX")) {
    output_of({"cp", "-rT", unpacked, prefix()});
  } else {
    output_of({"cmake", "--install", build_path(""), "--prefix", prefix()});
  }
}

}  // namespace gyre::test
