#include "profiler/cli/code_map_directory.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

namespace gyre::cli {

CodeMapDirectory::CodeMapDirectory(const std::string& program) {
  const bool is_dotnet =
      program.ends_with("/dotnet") || access((program + ".runtimeconfig.json").c_str(), F_OK) == 0;
  if (!is_dotnet || std::getenv("DOTNET_PerfMapEnabled") != nullptr) return;
  std::string directory = "/tmp/gyre-code-XXXXXX";
  if (mkdtemp(directory.data()) == nullptr) return;
  path_ = directory;
  setenv("DOTNET_PerfMapEnabled", "2", 1);  // a jitdump file, and no perf map
  setenv("DOTNET_PerfMapJitDumpPath", path_.c_str(), 1);
}

CodeMapDirectory::~CodeMapDirectory() {
  if (std::error_code ignored; !path_.empty()) std::filesystem::remove_all(path_, ignored);
}

}  // namespace gyre::cli
