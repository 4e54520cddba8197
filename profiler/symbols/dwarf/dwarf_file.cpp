#include "profiler/symbols/dwarf/dwarf_file.h"

#include <dwarf.h>

#include <algorithm>

#include "platform/system/memory_reserve.h"
#include "profiler/symbols/elf/debug_files.h"

namespace gyre::symbols {
namespace {

constexpr const char* kSections[] = {"debug_info",     "debug_abbrev",   "debug_aranges",     "debug_line",
                                     "debug_line_str", "debug_str",      "debug_str_offsets", "debug_addr",
                                     "debug_ranges",   "debug_rnglists", "debug_types",       "debug_loc",
                                     "debug_loclists"};

// libdw's own handler ends the process.
[[gnu::noreturn]] void throw_out_of_memory() {
  memory_reserve::note_failure();
  throw std::bad_alloc();
}

// GCC gives each type unit in a .dwo file a section of its own, and all of them the same name.
Bytes read_joined(const ElfFile& elf, std::string_view name) {
  std::string joined;
  uint64_t stored = 0;
  for (const Elf64_Shdr& section : elf.sections()) {
    if (elf.name_of(section) != name || section.sh_size > elf.size() - stored) continue;
    stored += section.sh_size;
    joined += elf.read_section(&section).view();
  }
  Bytes bytes(joined.size());
  std::copy_n(joined.data(), bytes.size(), bytes.data());
  return bytes;
}

}  // namespace

std::unique_ptr<DwarfFile> DwarfFile::open(const ElfFile& elf, const std::string& root, bool with_locations) {
  auto file = from_sections(elf, true, with_locations);
  if (!file) return nullptr;
  if (const auto shared = find_shared_debug_file(elf, root))
    file->shared_ = from_sections(*shared, false, false);
  if (file->shared_) dwarf_setalt(file->get(), file->shared_->get());
  return file;
}

std::unique_ptr<DwarfFile> DwarfFile::from_sections(const ElfFile& elf, bool may_map, bool with_locations) {
  if (!has_dwarf(elf)) return nullptr;
  auto file = std::make_unique<DwarfFile>();
  for (const std::string name : kSections) {
    if (name.starts_with("debug_loc") && !with_locations) continue;
    const Elf64_Shdr* section = elf.section("." + name);
    Bytes contents = elf.map_large_section(may_map ? section : nullptr);
    file->mapped_ |= !contents.empty();
    if (contents.empty())
      contents = elf.read_section(section != nullptr ? section : elf.section(".z" + name));
    file->keep("." + name, std::move(contents));
  }
  return file->begin() ? std::move(file) : nullptr;
}

std::unique_ptr<DwarfFile> DwarfFile::open_split(const ElfFile& elf) {
  auto file = std::make_unique<DwarfFile>();
  for (const std::string_view name : kSplitSections) file->keep(std::string(name), read_joined(elf, name));
  return file->begin() ? std::move(file) : nullptr;
}

std::unique_ptr<DwarfFile> DwarfFile::of_views(Sections sections) {
  auto file = std::make_unique<DwarfFile>();
  file->sections_ = std::move(sections);
  return file->begin() ? std::move(file) : nullptr;
}

std::string_view DwarfFile::section(const std::string& name) const {
  const auto found = sections_.find(name);
  return found == sections_.end() ? std::string_view() : found->second;
}

void DwarfFile::keep(const std::string& name, Bytes contents) {
  sections_[name] = buffers_.emplace_back(std::move(contents)).view();
}

// Hands libdw the headers of an ELF image whose sections are where they already lie in memory. An image that
// is built through libelf would not do: libdw 0.192 takes only a section's raw bytes, which that one lacks.
bool DwarfFile::begin() {
  std::erase_if(sections_, [](const auto& section) { return section.second.empty(); });
  headers_ = std::make_unique<Headers>();
  uint16_t count = 1;
  const auto add = [&](uint32_t name, uint32_t type, std::string_view contents) {
    Elf64_Shdr& header = headers_->sections.at(count++);
    header.sh_name = name;
    header.sh_type = type;
    header.sh_offset =
        reinterpret_cast<uintptr_t>(contents.data()) - reinterpret_cast<uintptr_t>(headers_.get());
    header.sh_size = contents.size();
  };
  for (const auto& [name, contents] : sections_) {
    add(section_names_.size(), SHT_PROGBITS, contents);
    section_names_.append(name).push_back('\0');
  }
  add(0, SHT_STRTAB, section_names_);

  Elf64_Ehdr& file = headers_->file;
  std::ranges::copy(
      std::to_array<uint8_t>({ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT}),
      file.e_ident);
  file.e_shoff = offsetof(Headers, sections);
  file.e_shentsize = sizeof(Elf64_Shdr);
  file.e_shnum = count;
  file.e_shstrndx = count - 1;
  // The image spans the whole address space, and the offset of a section below the headers wraps around.
  elf_.reset(elf_memory(reinterpret_cast<char*>(headers_.get()), SIZE_MAX));
  dwarf_.reset(dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr));
  if (dwarf_) dwarf_new_oom_handler(get(), throw_out_of_memory);
  return dwarf_ != nullptr;
}

const char* string_attribute(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
  return text == nullptr ? "" : text;
}

uint64_t number_attribute(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  return dwarf_formudata(dwarf_attr_integrate(&die, name, &attribute), &number) == 0 ? number : 0;
}

std::optional<Dwarf_Die> reference_attribute(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Die target;
  if (dwarf_formref_die(dwarf_attr_integrate(&die, name, &attribute), &target) == nullptr)
    return std::nullopt;
  return target;
}

}  // namespace gyre::symbols
