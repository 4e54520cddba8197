#include "profiler/symbols/elf/debug_files.h"

#include <absl/strings/escaping.h>
#include <libdeflate.h>
#include <lzma.h>

#include <algorithm>
#include <vector>

#include "profiler/symbols/base/regular_file.h"
#include "profiler/symbols/elf/debuginfod.h"

namespace gyre::symbols {
namespace {

const std::string kDebugDirectory = "/usr/lib/debug";

std::string directory_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash);
}

// With symbolic links followed.
std::string real_directory_of(const ElfFile& elf) {
  return directory_of(read_link(path_of_descriptor(elf.descriptor())));
}

std::string build_id_path(const std::string& id) {
  return kDebugDirectory + "/.build-id/" + id.substr(0, 2) + "/" + id.substr(2) + ".debug";
}

uint32_t checksum(const ElfFile& elf) {
  constexpr uint64_t kChunk = 64 << 10;
  uint32_t crc = 0;
  for (uint64_t offset = 0; offset < elf.size(); offset += kChunk) {
    const Bytes chunk = elf.read(offset, std::min(kChunk, elf.size() - offset));
    crc = libdeflate_crc32(crc, chunk.data(), chunk.size());
  }
  return crc;
}

// Looks for the right file among candidates, in the process's root and then in ours.
class Search {
 public:
  Search(std::string build_id, std::string root) : build_id_(std::move(build_id)), root_(std::move(root)) {}

  void try_path(const std::string& path, std::optional<uint32_t> crc = std::nullopt) {
    if (!done() && root_ != "/") consider(open_regular_file(root_ + "/" + path), crc);
    if (!done()) consider(open_regular_file(path), crc);
  }
  void try_build_id() {
    if (!build_id_.empty()) try_path(build_id_path(build_id_));
  }
  void try_debuginfod() {
    if (!done()) consider(fetch_debug_file(build_id_), std::nullopt);
  }
  std::unique_ptr<ElfFile> take() { return std::move(found_); }

 private:
  // A file that has only symbols is kept until one with DWARF turns up.
  bool done() const { return found_ && has_dwarf(*found_); }

  void consider(UniqueFd file, std::optional<uint32_t> crc) {
    auto elf = ElfFile::open(std::move(file));
    if (!elf || (!has_dwarf(*elf) && elf->section(".symtab") == nullptr)) return;
    const bool by_id = !build_id_.empty() && !elf->build_id().empty();
    if (by_id ? elf->build_id() == build_id_ : crc && checksum(*elf) == *crc) found_ = std::move(elf);
  }

  std::string build_id_;
  std::string root_;
  std::unique_ptr<ElfFile> found_;
};

}  // namespace

bool has_dwarf(const ElfFile& elf) {
  return elf.section(".debug_info") != nullptr || elf.section(".zdebug_info") != nullptr;
}

std::unique_ptr<ElfFile> find_debug_file(const ElfFile& elf, const std::string& path, const std::string& root,
                                         bool may_download) {
  Search search(elf.build_id(), root);
  search.try_build_id();
  const Bytes link = elf.read_section(elf.section(".gnu_debuglink"));  // a name, padding and a checksum
  const std::string name = link.string_at(0);
  if (const auto crc = load<uint32_t>(link.view(), (name.size() + 4) & ~size_t{3})) {
    std::vector<std::string> directories = {directory_of(path), real_directory_of(elf)};
    if (directories[0] == directories[1]) directories.pop_back();
    for (const std::string& directory : directories) {
      for (const std::string& place :
           {directory + "/", directory + "/.debug/", kDebugDirectory + directory + "/"}) {
        search.try_path(place + name, crc);
      }
    }
  }
  if (may_download) search.try_debuginfod();
  return search.take();
}

std::unique_ptr<ElfFile> embedded_symbol_file(const ElfFile& elf) {
  const Bytes packed = elf.read_section(elf.section(".gnu_debugdata"));
  if (packed.empty()) return nullptr;
  uint64_t memory_limit = 256 << 20;
  const Bytes plain(memory_limit);  // only the pages that are written take memory
  size_t read = 0;
  size_t written = 0;
  const lzma_ret result =
      lzma_stream_buffer_decode(&memory_limit, 0, nullptr, packed.as<uint8_t>().data(), &read, packed.size(),
                                reinterpret_cast<uint8_t*>(plain.data()), &written, plain.size());
  return result == LZMA_OK ? ElfFile::from_image({plain.data(), plain.data() + written}) : nullptr;
}

std::unique_ptr<ElfFile> find_shared_debug_file(const ElfFile& debug_file, const std::string& root) {
  const Bytes link =
      debug_file.read_section(debug_file.section(".gnu_debugaltlink"));  // a path and a build id
  const std::string path = link.string_at(0);
  if (path.size() + 1 >= link.size()) return nullptr;
  Search search(absl::BytesToHexString({link.data() + path.size() + 1, link.size() - path.size() - 1}), root);
  search.try_path(path.starts_with('/') ? path : real_directory_of(debug_file) + "/" + path);
  search.try_build_id();
  search.try_debuginfod();
  return search.take();
}

}  // namespace gyre::symbols
