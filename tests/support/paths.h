#pragma once

#include <string>

namespace gyre::test {

std::string source_path(const std::string& relative);
std::string build_path(const std::string& relative);

inline std::string gyre_path() { return build_path("bin/gyre"); }
inline std::string libgyre_path() { return build_path("lib/libgyre.so"); }
inline std::string workload_path(const std::string& name) { return build_path("workloads/" + name); }

}  // namespace gyre::test
