#include "profiler/collector/sources/module_files.h"

#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <climits>

namespace gyre::collector {
namespace {

// The path comes from the process, and may name a pipe or a device.
UniqueFd open_regular(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

UniqueFd duplicate(const UniqueFd& file) { return UniqueFd(fcntl(file.get(), F_DUPFD_CLOEXEC, 0)); }

std::string path_of(const UniqueFd& file) {
  char path[PATH_MAX];
  const ssize_t size = readlink(fmt::format("/proc/self/fd/{}", file.get()).c_str(), path, sizeof path);
  std::string_view text(path, std::max<ssize_t>(size, 0));
  constexpr std::string_view kDeleted = " (deleted)";
  if (text.ends_with(kDeleted)) text.remove_suffix(kDeleted.size());
  return std::string(text);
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

bool names_vdso(const std::string& path) { return path == "[vdso]" || path == "linux-vdso.so.1"; }

Module::Identity identify(const LoadedModule& loaded, const std::string& path, bool is_program) {
  constexpr uint64_t kLargestModule = uint64_t{1} << 36;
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

}  // namespace

void ModuleCache::forget_unused() {
  const auto is_unused = [](const auto& entry) { return entry.second.expired(); };
  std::erase_if(files, is_unused);
  std::erase_if(modules, is_unused);
}

ModuleFiles::ModuleFiles(ModuleCache& cache, pid_t pid, UniqueFd executable)
    : cache_(cache), pid_(pid), executable_(std::move(executable)), executable_path_(path_of(executable_)) {}

UniqueFd ModuleFiles::open_mapped(const proc::Mapping& mapping) const {
  // Only a privileged user may open this, but it works for a deleted file.
  UniqueFd file = open_regular(fmt::format("/proc/{}/map_files/{:x}-{:x}", pid_, mapping.start, mapping.end));
  if (!file && !mapping.deleted) file = open_regular(fmt::format("/proc/{}/root{}", pid_, mapping.path));
  if (!file && !mapping.deleted) file = open_regular(mapping.path);
  return file;
}

void ModuleFiles::hold_mapped_files() {
  std::vector<proc::Mapping> mappings = proc::mappings(pid_);
  std::erase_if(mappings, [](const proc::Mapping& mapping) { return !mapping.path.starts_with('/'); });
  if (mappings.empty()) return;  // it has ended, and what is held is all there is
  mappings_ = std::move(mappings);
  decltype(held_) held;
  for (const proc::Mapping& mapping : mappings_) {
    if (!mapping.executable) continue;
    const ModuleCache::FileId id{mapping.device, mapping.inode};
    std::shared_ptr<UniqueFd> file = cache_.files[id].lock();
    if (file == nullptr) file = std::make_shared<UniqueFd>(open_mapped(mapping));
    if (*file) cache_.files[id] = held[id] = file;
  }
  held_ = std::move(held);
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
  return symbols::ObjectFile::from_image(std::move(image), path);
}

PlacedModule ModuleFiles::place(const LoadedModule& loaded, const std::string& path) {
  const bool is_program = path.empty() || path == executable_path_;
  // A library that another process has is known by its build id, with no look at /proc.
  std::shared_ptr<Module> module;
  if (!is_program && loaded.build_id_size != 0)
    module = cache_.modules[key_of(identify(loaded, path, false), UniqueFd())].lock();
  if (module == nullptr || !module->has_file()) module = find_module(loaded, path, is_program);
  return {module, loaded.start, module->name().starts_with("libgyre.so")};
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
  const Module::Identity identity = identify(loaded, path, is_program);

  // With no build id to check a file against, its name is the better guide while it is still there.
  std::vector<UniqueFd> candidates;
  const auto held = mapping == nullptr ? held_.end() : held_.find({mapping->device, mapping->inode});
  if (held != held_.end() && (!identity.build_id.empty() || mapping->deleted))
    candidates.push_back(duplicate(*held->second));
  if (is_program) candidates.push_back(duplicate(executable_));
  if (!identity.build_id.empty() || mapping == nullptr || !mapping->deleted) {
    candidates.push_back(open_regular(fmt::format("/proc/{}/root{}", pid_, path)));
    candidates.push_back(open_regular(path));
  }
  std::erase_if(candidates, [](const UniqueFd& file) { return !file; });

  std::weak_ptr<Module>& cached =
      cache_.modules[key_of(identity, candidates.empty() ? UniqueFd() : duplicate(candidates.front()))];
  std::shared_ptr<Module> module = cached.lock();
  if (module == nullptr || !module->has_file()) {
    std::shared_ptr<symbols::ObjectFile> file = is_vdso ? symbols::ObjectFile::vdso() : nullptr;
    const auto is_right = [&] { return file != nullptr && file->build_id() == identity.build_id; };
    for (UniqueFd& candidate : candidates) {
      if (!is_right())
        file = symbols::ObjectFile::open(std::move(candidate), identity.path,
                                         fmt::format("/proc/{}/root", pid_));
    }
    if (!is_right() && mapping != nullptr) file = image_in_memory(*mapping, identity.path);
    cached = module = std::make_shared<Module>(identity, is_right() ? file : nullptr);
  }
  return module;
}

}  // namespace gyre::collector
