#pragma once

#include <map>
#include <memory>
#include <string>

#include "platform/proc.h"
#include "platform/signal_safe/address_space.h"
#include "profiler/collector/history/code.h"

namespace gyre::collector {

// A module where one process has it.
struct PlacedModule {
  std::shared_ptr<Module> module;
  uintptr_t start = 0;
  bool is_gyre = false;
};

// What all processes share: a file is opened once, and its symbols are read once.
struct ModuleCache {
  using FileId = std::pair<dev_t, ino_t>;

  std::map<FileId, std::weak_ptr<UniqueFd>> files;
  std::map<std::string, std::weak_ptr<Module>> modules;

  void forget_unused();
};

// Finds the files of one process's modules. A file may be deleted or replaced before any sample
// falls in it, so all that are mapped are held open from the start.
class ModuleFiles {
 public:
  ModuleFiles(ModuleCache& cache, pid_t pid, UniqueFd executable);

  const UniqueFd& executable() const { return executable_; }
  void hold_mapped_files();

  // `path` is the loader's name for the module, or the kernel's. The executable's may be empty.
  PlacedModule place(const LoadedModule& loaded, const std::string& path);

 private:
  std::shared_ptr<Module> find_module(const LoadedModule& loaded, std::string path, bool is_program);
  UniqueFd open_mapped(const proc::Mapping& mapping) const;
  std::shared_ptr<symbols::ObjectFile> image_in_memory(const proc::Mapping& first,
                                                       const std::string& path) const;

  ModuleCache& cache_;
  pid_t pid_;
  UniqueFd executable_;
  std::string executable_path_;
  std::vector<proc::Mapping> mappings_;
  std::map<ModuleCache::FileId, std::shared_ptr<UniqueFd>> held_;
};

}  // namespace gyre::collector
