#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "platform/elf/address_space.h"
#include "platform/process/proc.h"
#include "profiler/collector/history/code.h"
#include "profiler/collector/history/notes.h"
#include "profiler/collector/sources/library_inbox.h"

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

  explicit ModuleCache(Notes& notes) : notes(notes) {}

  Notes& notes;
  int files_missed = 0;
  LibraryInbox inbox;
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
  // Call when the process has ended.
  void release_files() { replace_held({}); }

  // `path` is the loader's name for the module, or the kernel's. The executable's may be empty.
  PlacedModule place(const LoadedModule& loaded, const std::string& path);

 private:
  using Files = std::map<ModuleCache::FileId, SharedFile>;

  std::shared_ptr<Module> find_module(const LoadedModule& loaded, std::string path, bool is_program);
  std::vector<UniqueFd> open_candidates(const LoadedModule& loaded, const std::string& path,
                                        const proc::Mapping* mapping, bool is_program) const;
  void note_missing_file(const Module& module, const proc::Mapping* mapping) const;
  UniqueFd open_mapped(const proc::Mapping& mapping) const;
  void search_descriptors(const std::vector<const proc::Mapping*>& wanted, Files& found) const;
  void replace_held(Files files);
  std::shared_ptr<symbols::ObjectFile> image_in_memory(const proc::Mapping& first,
                                                       const std::string& path) const;

  ModuleCache& cache_;
  pid_t pid_;
  UniqueFd executable_;
  std::string executable_path_;
  std::vector<proc::Mapping> mappings_;
  Files held_;
  std::set<ModuleCache::FileId> searched_for_;  // among the descriptors of the process
};

}  // namespace gyre::collector
