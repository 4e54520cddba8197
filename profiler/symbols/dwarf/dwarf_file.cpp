#include "profiler/symbols/dwarf/dwarf_file.h"

#include <dwarf.h>

#include <algorithm>

#include "platform/system/memory_reserve.h"
#include "profiler/symbols/elf/debug_files.h"

namespace gyre::symbols {
namespace {

constexpr const char* kSections[] = {"debug_info",     "debug_abbrev",   "debug_aranges",     "debug_line",
                                     "debug_line_str", "debug_str",      "debug_str_offsets", "debug_addr",
                                     "debug_ranges",   "debug_rnglists", "debug_types"};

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

std::unique_ptr<DwarfFile> DwarfFile::open(const ElfFile& elf, const std::string& root) {
  auto file = from_sections(elf, true);
  if (!file) return nullptr;
  if (const auto shared = find_shared_debug_file(elf, root)) file->shared_ = from_sections(*shared, false);
  if (file->shared_) dwarf_setalt(file->get(), file->shared_->get());
  return file;
}

std::unique_ptr<DwarfFile> DwarfFile::from_sections(const ElfFile& elf, bool may_map) {
  if (!has_dwarf(elf)) return nullptr;
  auto file = std::make_unique<DwarfFile>();
  for (const std::string name : kSections) {
    const Elf64_Shdr* section = elf.section("." + name);
    Bytes contents = elf.map_large_section(may_map ? section : nullptr);
    file->mapped_ |= !contents.empty();
    if (contents.empty())
      contents = elf.read_section(section != nullptr ? section : elf.section(".z" + name));
    file->keep("." + name, std::move(contents));
  }
  return file->begin(elf) ? std::move(file) : nullptr;
}

std::unique_ptr<DwarfFile> DwarfFile::open_split(const ElfFile& elf) {
  auto file = std::make_unique<DwarfFile>();
  for (const std::string_view name : kSplitSections) file->keep(std::string(name), read_joined(elf, name));
  return file->begin(elf) ? std::move(file) : nullptr;
}

std::unique_ptr<DwarfFile> DwarfFile::of_views(const ElfFile& elf, Sections sections) {
  auto file = std::make_unique<DwarfFile>();
  file->sections_ = std::move(sections);
  return file->begin(elf) ? std::move(file) : nullptr;
}

std::string_view DwarfFile::section(const std::string& name) const {
  const auto found = sections_.find(name);
  return found == sections_.end() ? std::string_view() : found->second;
}

void DwarfFile::keep(const std::string& name, Bytes contents) {
  sections_[name] = buffers_.emplace_back(std::move(contents)).view();
}

// Makes an ELF file of the sections, in memory, and hands it to libdw.
bool DwarfFile::begin(const ElfFile& elf) {
  // libelf asks for a descriptor, though nothing is ever written.
  elf_.reset(elf_begin(elf.descriptor(), ELF_C_WRITE, nullptr));
  Elf64_Ehdr* header = elf64_newehdr(elf_.get());
  if (header == nullptr) return false;
  header->e_ident[EI_CLASS] = ELFCLASS64;
  header->e_ident[EI_DATA] = ELFDATA2LSB;
  std::erase_if(sections_, [](const auto& section) { return section.second.empty(); });
  for (const auto& [name, contents] : sections_) {
    if (!add_to_elf(name, SHT_PROGBITS, contents)) return false;
  }
  if (!add_to_elf("", SHT_STRTAB, section_names_)) return false;
  header->e_shstrndx = sections_.size() + 1;
  dwarf_.reset(dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr));
  elf_cntl(elf_.get(), ELF_C_FDDONE);
  if (dwarf_) dwarf_new_oom_handler(get(), throw_out_of_memory);
  return dwarf_ != nullptr;
}

bool DwarfFile::add_to_elf(const std::string& name, uint32_t type, std::string_view contents) {
  Elf_Scn* section = elf_newscn(elf_.get());
  Elf64_Shdr* header = elf64_getshdr(section);
  Elf_Data* data = elf_newdata(section);
  if (header == nullptr || data == nullptr) return false;
  header->sh_type = type;
  header->sh_size = data->d_size = contents.size();
  data->d_buf = const_cast<char*>(contents.data());
  if (name.empty()) return true;
  header->sh_name = section_names_.size();
  section_names_.append(name).push_back('\0');
  return true;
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
