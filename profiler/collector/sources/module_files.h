#pragma once

#include <map>
#include <memory>
#include <optional>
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
  bool operator==(const PlacedModule&) const = default;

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
  ModuleFiles(ModuleCache& cache, pid_t pid) : cache_(cache), pid_(pid) {}

  void set_executable(UniqueFd file);
  // From /proc, unless it is known already.
  void find_executable();
  const UniqueFd& executable() const { return executable_; }
  void hold_mapped_files();
  // Call when the process has ended.
  void release_files() { replace_held({}); }

  // `path` is the loader's name for the module, or the kernel's. The executable's may be empty.
  PlacedModule place(const LoadedModule& loaded, const std::string& path);
  // For an executable mapping, of a process that may have ended. It has no module if it is generated code.
  PlacedModule place(const proc::Mapping& mapping);

  // The mappings of files, as `hold_mapped_files` last saw them.
  const std::vector<proc::Mapping>& last_mappings() const { return mappings_; }
  // For the child of a fork, which may have ended before its own files could be looked at.
  void inherit_from(const ModuleFiles& parent);

 private:
  using Files = std::map<ModuleCache::FileId, SharedFile>;

  std::shared_ptr<Module> find_module(const LoadedModule& loaded, std::string path, bool is_program);
  std::vector<UniqueFd> open_candidates(const LoadedModule& loaded, const std::string& path,
                                        const proc::Mapping* mapping, bool is_program) const;
  void note_missing_file(const Module& module, const proc::Mapping* mapping) const;
  std::shared_ptr<Module> place_vdso();
  UniqueFd open_by_inode(const proc::Mapping& mapping) const;
  std::optional<PlacedModule> place_file(const proc::Mapping& mapping, UniqueFd file);
  std::optional<PlacedModule> place_from_memory(const proc::Mapping& mapping);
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
