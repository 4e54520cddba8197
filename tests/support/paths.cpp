#include "tests/support/paths.h"

namespace gyre::test {

std::string source_path(const std::string& relative) { return GYRE_SOURCE_DIR "/" + relative; }
std::string build_path(const std::string& relative) { return GYRE_BUILD_DIR "/" + relative; }

}  // namespace gyre::test
