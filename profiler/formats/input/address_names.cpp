#include "profiler/formats/input/address_names.h"

#include <absl/strings/match.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include "platform/cpu/architecture.h"
#include "platform/text.h"
#include "profiler/symbols/base/regular_file.h"
#include "profiler/symbols/elf/elf_file.h"
#include "profiler/symbols/object_file.h"

namespace gyre {
namespace {

uint64_t mapped_size(const Elf64_Phdr& segment) {
  constexpr uint64_t kPage = cpu::kMinPageSize;
  return (segment.p_offset % kPage + segment.p_filesz + kPage - 1) / kPage * kPage;
}

std::string first_few(const std::vector<std::string_view>& paths) {
  constexpr size_t kShown = 3;
  std::string text;
  for (size_t i = 0; i < std::min(paths.size(), kShown); ++i)
    text += (i > 0 ? ", " : "") + printable(paths[i]);
  return paths.size() > kShown ? fmt::format("{} and {} more", text, paths.size() - kShown) : text;
}

}  // namespace

time_t AddressNames::time_of_recording() const {
  if (file_.epoch > 0) return static_cast<time_t>(file_.epoch / 1000);
  struct stat status {};
  return stat(file_.path.c_str(), &status) == 0 ? status.st_mtime : time(nullptr);
}

AddressNames::Binary& AddressNames::binary_of(uint32_t index, bool needs_build_id) {
  const auto [entry, is_new] = binaries_.try_emplace(index);
  const model::Library& library = destination_.profile.libraries[index];
  if (!is_new || (needs_build_id && library.build_id.empty())) return entry->second;
  const std::string path(library.path);
  UniqueFd file = symbols::open_regular_file(path);
  struct stat status {};
  if (library.build_id.empty() && (fstat(file.get(), &status) != 0 || status.st_mtime > time_of_recording()))
    return entry->second;
  auto opened = file ? symbols::ObjectFile::open(std::move(file), path) : symbols::ObjectFile::vdso();
  if (opened &&
      (library.build_id.empty() || absl::EqualsIgnoreCase(opened->build_id(), std::string(library.build_id))))
    entry->second.file = std::move(opened);
  return entry->second;
}

std::vector<uint32_t> AddressNames::at_offset(const model::Frame& frame) {
  Binary& binary = binary_of(frame.library, /*needs_build_id=*/true);
  return binary.file ? resolve(binary, frame) : std::vector<uint32_t>();
}

std::vector<uint32_t> AddressNames::in_mapping(model::Frame frame, uint64_t mapping_size) {
  Binary& binary = binary_of(frame.library, /*needs_build_id=*/false);
  if (!binary.file) return {};
  const bool has_build_id = !destination_.profile.libraries[frame.library].build_id.empty();
  for (const Elf64_Phdr& segment : binary.file->elf().segments()) {
    if (segment.p_type != PT_LOAD || frame.offset - segment.p_offset >= segment.p_filesz) continue;
    if (!has_build_id && mapped_size(segment) != mapping_size) break;
    frame.offset += segment.p_vaddr - segment.p_offset - binary.file->first_address();
    return resolve(binary, frame);
  }
  return {};
}

std::vector<uint32_t> AddressNames::resolve(Binary& binary, model::Frame frame) {
  binary.is_used = true;
  const std::string_view library = destination_.profile.libraries[frame.library].name;
  std::vector<uint32_t> frames;
  for (const symbols::SourceFrame& source :
       binary.file->resolve(binary.file->first_address() + frame.offset)) {
    frame.function = destination_.tables.function(
        {source.function, library, source.file, source.function_line, !source.named});
    frame.line = source.line;
    frame.inline_depth = frames.size();
    frames.push_back(destination_.tables.frame(frame));
  }
  return frames;
}

void AddressNames::add_notes() {
  std::vector<std::string_view> missing, unchecked;
  for (const auto& [index, binary] : binaries_) {
    const model::Library& library = destination_.profile.libraries[index];
    if (!binary.is_used) missing.push_back(library.path);
    if (binary.is_used && library.build_id.empty()) unchecked.push_back(library.path);
  }
  if (!missing.empty()) {
    file_.notes.push_back(fmt::format(
        "The file has addresses in place of names, and these binaries are missing here or have changed: {}.",
        first_few(missing)));
  }
  if (!unchecked.empty()) {
    file_.notes.push_back(fmt::format(
        "Names come from binaries that the file gives no build id to check by: {}.", first_few(unchecked)));
  }
}

}  // namespace gyre
