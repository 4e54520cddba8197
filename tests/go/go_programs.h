#pragma once

#include <cstdlib>
#include <string>

#include "tests/support/paths.h"

namespace gyre::test {

#ifdef __aarch64__
constexpr char kClockFunction[] = "__kernel_clock_gettime";
#else
constexpr char kClockFunction[] = "clock_gettime";
#endif

// One of the builds of programs/. scripts/compare-go sets the variable to try other releases of Go.
inline std::string go_program(const std::string& build) {
  const char* directory = std::getenv("GO_TEST_PROGRAMS");
  return (directory != nullptr ? directory : build_path("go")) + "/" + build;
}

}  // namespace gyre::test
