#include "tests/support/installation.h"

#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace gyre::test {

Installation::Installation() { output_of({"cmake", "--install", build_path(""), "--prefix", prefix()}); }

}  // namespace gyre::test
