#include "profiler/collector/sources/module_files.h"

#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>

#include "platform/text.h"
#include "profiler/stacks/stack_memory.h"
#include "profiler/symbols/base/regular_file.h"
#include "profiler/symbols/elf/elf_file.h"

namespace gyre::collector {
namespace {

using symbols::open_regular_file;

constexpr uint64_t kLargestModule = uint64_t{1} << 36;

UniqueFd duplicate(const UniqueFd& file) { return UniqueFd(fcntl(file.get(), F_DUPFD_CLOEXEC, 0)); }

// Such a path leads somewhere else in the collector, or later.
bool is_through_proc(const std::string& path) {
  return path.starts_with("/proc/") || path.starts_with("/dev/fd/");
}

bool names_descriptor(const std::string& path) {
  return is_through_proc(path) && path.substr(0, path.rfind('/')).ends_with("/fd");
}

// The kernel says libz.so.1.2.13 where the loader and people say libz.so.1.
std::string by_major_version(const std::string& path) {
  const size_t version = path.rfind(".so.");
  const std::string shorter =
      path.substr(0, version == std::string::npos ? version : path.find('.', version + 4));
  struct stat full {};
  struct stat link {};
  return shorter != path && stat(path.c_str(), &full) == 0 && stat(shorter.c_str(), &link) == 0 &&
                 full.st_ino == link.st_ino
             ? shorter
             : path;
}

bool is_gyre(const Module& module) {
  return module.name().starts_with("libgyre.so") || module.name().starts_with("memfd:libgyre.so");
}

bool names_vdso(const std::string& path) { return path == "[vdso]" || path == "linux-vdso.so.1"; }

Module::Identity identify(const LoadedModule& loaded, const std::string& path, bool is_program) {
  return {.path = names_vdso(path) ? "linux-vdso.so.1" : by_major_version(path),
          .build_id = absl::BytesToHexString(
              {reinterpret_cast<const char*>(loaded.build_id.data()), loaded.build_id_size}),
          .size = std::min(loaded.end - loaded.start, kLargestModule),
          .is_program = is_program};
}

// With no build id, a file is known by what stat says of it.
std::string key_of(const Module::Identity& identity, const UniqueFd& file) {
  struct stat status {};
  if (identity.build_id.empty()) fstat(file.get(), &status);
  return fmt::format("{} {} {} {}.{} {}", identity.build_id, status.st_dev, status.st_ino,
                     status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                     identity.path.substr(identity.path.rfind('/') + 1));
}

// Where the ELF header lies, in a process that has this mapping of the file's code. The segment before the
// code may end in the same page of the file.
std::optional<uintptr_t> start_of_module(const symbols::ElfFile& elf, const proc::Mapping& mapping) {
  for (const Elf64_Phdr& segment : elf.segments()) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 &&
        mapping.offset < segment.p_offset + segment.p_filesz &&
        segment.p_offset < mapping.offset + (mapping.end - mapping.start))
      return mapping.start - mapping.offset + segment.p_offset - segment.p_vaddr + elf.first_address();
  }
  return std::nullopt;
}

}  // namespace

void ModuleCache::forget_unused() {
  const auto is_unused = [](const auto& entry) { return entry.second.expired(); };
  std::erase_if(files, is_unused);
  std::erase_if(modules, is_unused);
}

void ModuleFiles::set_executable(UniqueFd file) {
  if (!file) return;
  executable_ = std::move(file);
  executable_path_ = path_of(executable_);
}

void ModuleFiles::find_executable() {
  if (executable_path_.empty()) set_executable(open_regular_file(fmt::format("/proc/{}/exe", pid_)));
}

UniqueFd ModuleFiles::open_mapped(const proc::Mapping& mapping) const {
  // Only a privileged user may open this, but it works for a deleted file.
  UniqueFd file =
      open_regular_file(fmt::format("/proc/{}/map_files/{:x}-{:x}", pid_, mapping.start, mapping.end));
  if (!file && !mapping.deleted) file = open_regular_file(fmt::format("/proc/{}/root{}", pid_, mapping.path));
  if (!file && !mapping.deleted) file = open_regular_file(mapping.path);
  return file;
}

// A file with no name, such as a memfd, can still be opened through a descriptor that the process has of it.
void ModuleFiles::search_descriptors(const std::vector<const proc::Mapping*>& wanted, Files& found) const {
  std::error_code error;
  for (std::filesystem::directory_iterator link(fmt::format("/proc/{}/fd", pid_), error);
       link != std::filesystem::directory_iterator(); link.increment(error)) {
    const std::string target = symbols::read_link(link->path());
    for (const proc::Mapping* mapping : wanted) {
      if (!target.starts_with(mapping->path)) continue;
      UniqueFd file = open_regular_file(link->path());
      if (struct stat status{}; fstat(file.get(), &status) == 0 && status.st_ino == mapping->inode)
        found[{mapping->device, mapping->inode}] = std::make_shared<UniqueFd>(std::move(file));
    }
  }
}

void ModuleFiles::hold_mapped_files() {
  std::vector<proc::Mapping> mappings = proc::mappings(pid_);
  cache_.inbox.poll();
  std::erase_if(mappings, [](const proc::Mapping& mapping) { return !mapping.path.starts_with('/'); });
  if (mappings.empty()) return;  // it has ended, and what is held is all there is
  mappings_ = std::move(mappings);
  find_executable();
  Files held;
  std::vector<const proc::Mapping*> missing;
  for (const proc::Mapping& mapping : mappings_) {
    if (!mapping.executable) continue;
    const ModuleCache::FileId id{mapping.device, mapping.inode};
    SharedFile file = cache_.inbox.find(mapping);
    if (file == nullptr) file = cache_.files[id].lock();
    if (file == nullptr) file = std::make_shared<UniqueFd>(open_mapped(mapping));
    if (*file) {
      held[id] = file;
    } else if (searched_for_.insert(id).second) {
      missing.push_back(&mapping);
    }
  }
  if (!missing.empty()) search_descriptors(missing, held);
  for (const auto& [id, file] : held) cache_.files[id] = file;
  replace_held(std::move(held));
}

// A deleted file may still be needed: by the last samples, or by a child that has not been looked at yet.
void ModuleFiles::replace_held(Files files) {
  for (const auto& [id, file] : std::exchange(held_, std::move(files))) {
    struct stat status {};
    if (!held_.contains(id) && fstat(file->get(), &status) == 0 && status.st_nlink == 0)
      cache_.inbox.keep(file);
  }
}

std::shared_ptr<symbols::ObjectFile> ModuleFiles::image_in_memory(const proc::Mapping& first,
                                                                  const std::string& path) const {
  constexpr uint64_t kLargestImage = 256 << 20;
  std::vector<char> image;
  for (const proc::Mapping& part : mappings_) {
    const uint64_t end = part.offset + (part.end - part.start);
    if (part.inode != first.inode || part.device != first.device || !part.readable || end > kLargestImage)
      continue;
    image.resize(std::max(image.size(), end));
    proc::read_memory(pid_, part.start, std::span(image).subspan(part.offset, part.end - part.start));
  }
  return symbols::ObjectFile::from_image(std::move(image), path, first.start);
}

PlacedModule ModuleFiles::place(const LoadedModule& loaded, const std::string& path) {
  const bool is_program = path.empty() || path == executable_path_;
  // A module that another process has is known by its build id, with no look at /proc.
  std::shared_ptr<Module> module;
  if (loaded.build_id_size != 0)
    module =
        cache_.modules[key_of(identify(loaded, is_program ? executable_path_ : path, is_program), UniqueFd())]
            .lock();
  if (module == nullptr || !module->has_file()) module = find_module(loaded, path, is_program);
  return {module, loaded.start, is_gyre(*module)};
}

void ModuleFiles::inherit_from(const ModuleFiles& parent) {
  if (executable_path_.empty()) executable_path_ = parent.executable_path_;
  held_.insert(parent.held_.begin(), parent.held_.end());
}

PlacedModule ModuleFiles::place(const proc::Mapping& mapping) {
  if (names_vdso(mapping.path)) {
    std::weak_ptr<Module>& cached = cache_.modules[mapping.path];
    std::shared_ptr<Module> module = cached.lock();
    if (module == nullptr) cached = module = place_vdso();
    return {module, mapping.start - mapping.offset};
  }
  if (mapping.inode == 0 || !mapping.path.starts_with('/')) return {};
  if (executable_path_.empty()) executable_path_ = mapping.path;  // exec maps the program first
  if (UniqueFd file = open_by_inode(mapping))
    return place_file(mapping, std::move(file)).value_or(PlacedModule());
  if (const auto placed = place_from_memory(mapping)) return *placed;
  // A runtime may keep its generated code in shared memory, which has a name but no file.
  const bool is_memory = mapping.path.starts_with("/memfd:") || mapping.path.starts_with("/dev/") ||
                         mapping.path.starts_with("/SYSV") || mapping.path.starts_with("/anon_hugepage");
  if (is_memory) return {};
  const auto module = std::make_shared<Module>(
      Module::Identity{mapping.path, "", mapping.offset + mapping.end - mapping.start,
                       mapping.path == executable_path_},
      nullptr);
  note_missing_file(*module, &mapping);
  return {module, mapping.start - mapping.offset};
}

std::shared_ptr<Module> ModuleFiles::place_vdso() {
  const auto file = symbols::ObjectFile::vdso();
  if (file == nullptr) return nullptr;
  const Module::Identity identity{file->path(), file->build_id(),
                                  file->elf().end_address() - file->first_address()};
  std::weak_ptr<Module>& cached = cache_.modules[key_of(identity, UniqueFd())];
  std::shared_ptr<Module> module = cached.lock();
  if (module == nullptr) cached = module = std::make_shared<Module>(identity, file);
  return module;
}

// The file's name may lead to another file by now. Its device is no guide: a mapping has that of the layer
// below an overlay, and of the whole of a btrfs.
UniqueFd ModuleFiles::open_by_inode(const proc::Mapping& mapping) const {
  const auto is_right = [&](const UniqueFd& file) {
    struct stat status {};
    return fstat(file.get(), &status) == 0 && status.st_ino == mapping.inode;
  };
  if (const SharedFile sent = cache_.inbox.find(mapping)) return duplicate(*sent);
  if (const auto known = cache_.files.find({mapping.device, mapping.inode}); known != cache_.files.end()) {
    if (const SharedFile held = known->second.lock(); held != nullptr && is_right(*held))
      return duplicate(*held);
  }
  if (mapping.path == executable_path_ && is_right(executable_)) return duplicate(executable_);
  UniqueFd file = open_mapped(mapping);
  if (!is_right(file)) file = open_regular_file(mapping.path);
  return is_right(file) ? std::move(file) : UniqueFd();
}

// Empty if the file is not ELF. Most files are some other process's too, and are then not read again.
std::optional<PlacedModule> ModuleFiles::place_file(const proc::Mapping& mapping, UniqueFd file) {
  Module::Identity identity{
      .path = mapping.path, .build_id = "", .is_program = mapping.path == executable_path_};
  std::weak_ptr<Module>& by_file = cache_.modules["file " + key_of(identity, file)];
  std::shared_ptr<Module> module = by_file.lock();
  if (module == nullptr) {
    identity.path = by_major_version(mapping.path);
    const auto object =
        symbols::ObjectFile::open(duplicate(file), identity.path, fmt::format("/proc/{}/root", pid_));
    if (object == nullptr) return std::nullopt;
    identity.build_id = object->build_id();
    identity.size = std::min(object->elf().end_address() - object->first_address(), kLargestModule);
    std::weak_ptr<Module>& cached = cache_.modules[key_of(identity, file)];
    module = cached.lock();
    if (module == nullptr || !module->has_file())
      cached = module = std::make_shared<Module>(identity, object);
    by_file = module;
  }
  const auto start = start_of_module(*module->elf(), mapping);
  return start ? std::optional(PlacedModule{module, *start, is_gyre(*module)}) : std::nullopt;
}

// For a file that cannot be opened, while the process still has it mapped.
std::optional<PlacedModule> ModuleFiles::place_from_memory(const proc::Mapping& mapping) {
  hold_mapped_files();
  const proc::Mapping* first = proc::find_mapping(mappings_, mapping.start);
  if (first == nullptr || first->inode != mapping.inode) return std::nullopt;
  while (first != mappings_.data() && (first->offset != 0 || first->inode != mapping.inode)) --first;
  auto memory = stacks::StackMemory::of_thread(pid_);
  if (LoadedModule loaded; memory.describe_module(first->start, loaded) && loaded.contains(mapping.start))
    return place(loaded, mapping.path);
  return memory.error() == 0 ? std::optional(PlacedModule()) : std::nullopt;
}

// The likeliest first. With no build id to check a file against, its name is a better guide than the mapping,
// which may be another library's by now.
std::vector<UniqueFd> ModuleFiles::open_candidates(const LoadedModule& loaded, const std::string& path,
                                                   const proc::Mapping* mapping, bool is_program) const {
  const bool can_check = loaded.build_id_size != 0;
  const bool has_name = !is_through_proc(path) && (mapping == nullptr || !mapping->deleted);
  std::vector<UniqueFd> candidates;
  if (const SharedFile sent = cache_.inbox.find(loaded.fingerprint)) candidates.push_back(duplicate(*sent));
  const auto held = mapping == nullptr ? held_.end() : held_.find({mapping->device, mapping->inode});
  if (held != held_.end() && (can_check || !has_name)) candidates.push_back(duplicate(*held->second));
  if (is_program) candidates.push_back(duplicate(executable_));
  if (can_check || has_name) {
    candidates.push_back(open_regular_file(fmt::format("/proc/{}/root{}", pid_, path)));
    candidates.push_back(open_regular_file(path));
  }
  std::erase_if(candidates, [](const UniqueFd& file) { return !file; });
  return candidates;
}

std::shared_ptr<Module> ModuleFiles::find_module(const LoadedModule& loaded, std::string path,
                                                 bool is_program) {
  const bool is_vdso = names_vdso(path);
  const proc::Mapping* mapping = proc::find_mapping(mappings_, loaded.start);
  // The address may have held another library when the mappings were last read.
  if (!is_vdso && (mapping == nullptr || !is_program)) {
    hold_mapped_files();
    mapping = proc::find_mapping(mappings_, loaded.start);
  }
  if (path.empty()) path = mapping != nullptr ? mapping->path : executable_path_;
  std::vector<UniqueFd> candidates = open_candidates(loaded, path, mapping, is_program);
  // "memfd:plugin" says more than "3", and is the name that a blocked thread's frames get.
  if (const SharedFile sent = cache_.inbox.find(loaded.fingerprint); names_descriptor(path))
    path = sent != nullptr ? path_of(*sent) : mapping != nullptr ? mapping->path : path;
  const Module::Identity identity = identify(loaded, path, is_program);

  std::weak_ptr<Module>& cached =
      cache_.modules[key_of(identity, candidates.empty() ? UniqueFd() : duplicate(candidates.front()))];
  std::shared_ptr<Module> module = cached.lock();
  if (module != nullptr && module->has_file()) return module;
  std::shared_ptr<symbols::ObjectFile> file = is_vdso ? symbols::ObjectFile::vdso() : nullptr;
  const auto is_right = [&] { return file != nullptr && file->build_id() == identity.build_id; };
  for (UniqueFd& candidate : candidates) {
    if (!is_right())
      file =
          symbols::ObjectFile::open(std::move(candidate), identity.path, fmt::format("/proc/{}/root", pid_));
  }
  if (!is_right() && module != nullptr && module->has_code() && !identity.build_id.empty()) return module;
  if (!is_right() && mapping != nullptr) file = image_in_memory(*mapping, identity.path);
  cached = module = std::make_shared<Module>(identity, is_right() ? file : nullptr);
  if (!module->has_file() && !is_vdso && !is_gyre(*module)) note_missing_file(*module, mapping);
  return module;
}

void ModuleFiles::note_missing_file(const Module& module, const proc::Mapping* mapping) const {
  constexpr int kMostNotes = 8;
  if (++cache_.files_missed > kMostNotes)
    return cache_.notes.add("files",
                            "names and lines are missing for more libraries whose files cannot be opened");
  const std::string& path = module.identity().path;
  const bool is_forbidden =
      (mapping == nullptr || !mapping->deleted) && access(path.c_str(), R_OK) != 0 && errno == EACCES;
  const char* cause = path.starts_with("/memfd:") ? "its memfd was closed before gyre could open it"
                      : is_forbidden              ? "this user may not read its file"
                                     : "its file was deleted or replaced before gyre could open it";
  cache_.notes.add("file " + module.name(),
                   fmt::format("names and lines may be missing for {}: {}", printable(module.name()), cause));
}

}  // namespace gyre::collector
