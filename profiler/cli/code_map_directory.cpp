#include "profiler/cli/code_map_directory.h"

#include <unistd.h>

#include <cstdlib>

namespace gyre::cli {

std::string ask_for_code_map(const std::string& path) {
  const bool is_dotnet =
      path.ends_with("/dotnet") || access((path + ".runtimeconfig.json").c_str(), F_OK) == 0;
  if (!is_dotnet || std::getenv("DOTNET_PerfMapEnabled") != nullptr) return "";
  std::string directory = "/tmp/gyre-code-XXXXXX";
  if (mkdtemp(directory.data()) == nullptr) return "";
  setenv("DOTNET_PerfMapEnabled", "2", 1);  // a jitdump file, and no perf map
  setenv("DOTNET_PerfMapJitDumpPath", directory.c_str(), 1);
  return directory;
}

}  // namespace gyre::cli
