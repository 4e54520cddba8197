#include "profiler/symbols/dwarf/dwarf_file.h"

#include <dwarf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "platform/system/memory_reserve.h"
#include "profiler/symbols/base/regular_file.h"
#include "profiler/symbols/elf/debug_files.h"

namespace gyre::symbols {
namespace {

constexpr const char* kSections[] = {"debug_info",     "debug_abbrev",   "debug_aranges",     "debug_line",
                                     "debug_line_str", "debug_str",      "debug_str_offsets", "debug_addr",
                                     "debug_ranges",   "debug_rnglists", "debug_types"};

// libdw maps a .dwo file by itself. This puts a copy in the place of the mapping, so that the next
// build cannot pull it away.
void detach_from_file(Elf* elf) {
  size_t size = 0;
  char* mapping = elf_rawfile(elf, &size);
  if (mapping == nullptr || reinterpret_cast<uintptr_t>(mapping) % getpagesize() != 0) return;
  void* copy = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) return;
  std::memcpy(copy, mapping, size);
  if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, mapping) == MAP_FAILED) munmap(copy, size);
}

// libdw's own handler ends the process.
[[gnu::noreturn]] void throw_out_of_memory() {
  memory_reserve::note_failure();
  throw std::bad_alloc();
}

bool would_block(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
}

std::string join(const std::string& directory, const std::string& path) {
  return path.starts_with('/') ? path : directory + "/" + path;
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
  const std::string path = read_link(path_of_descriptor(elf.descriptor()));
  file->directory_ = path.substr(0, path.rfind('/'));
  // Nothing is ever written. The descriptor only tells libdw where to look for .dwo files.
  file->elf_.reset(elf_begin(elf.descriptor(), ELF_C_WRITE, nullptr));
  Elf64_Ehdr* header = elf64_newehdr(file->elf_.get());
  if (header == nullptr) return nullptr;
  header->e_ident[EI_CLASS] = ELFCLASS64;
  header->e_ident[EI_DATA] = ELFDATA2LSB;
  for (const std::string name : kSections) {
    const Elf64_Shdr* section = elf.section("." + name);
    Bytes contents = elf.map_large_section(may_map ? section : nullptr);
    file->mapped_ |= !contents.empty();
    if (contents.empty())
      contents = elf.read_section(section != nullptr ? section : elf.section(".z" + name));
    if (!contents.empty() && !file->add_section("." + name, SHT_PROGBITS, std::move(contents)))
      return nullptr;
  }
  Bytes names(file->section_names_.size() + 1);
  std::copy_n(file->section_names_.c_str(), names.size(), names.data());
  if (!file->add_section("", SHT_STRTAB, std::move(names))) return nullptr;
  header->e_shstrndx = file->sections_.size();
  file->dwarf_.reset(dwarf_begin_elf(file->elf_.get(), DWARF_C_READ, nullptr));
  elf_cntl(file->elf_.get(), ELF_C_FDDONE);
  if (!file->dwarf_) return nullptr;
  dwarf_new_oom_handler(file->get(), throw_out_of_memory);
  return file;
}

bool DwarfFile::add_section(const std::string& name, uint32_t type, Bytes contents) {
  Elf_Scn* section = elf_newscn(elf_.get());
  Elf64_Shdr* header = elf64_getshdr(section);
  Elf_Data* data = elf_newdata(section);
  if (header == nullptr || data == nullptr) return false;
  header->sh_name = section_names_.size();
  header->sh_type = type;
  header->sh_size = data->d_size = contents.size();
  data->d_buf = contents.data();
  section_names_.append(name).push_back('\0');
  sections_.push_back(std::move(contents));
  return true;
}

Dwarf_Die DwarfFile::full_unit(Dwarf_Die unit) const {
  std::string name = string_attribute(unit, DW_AT_dwo_name);
  if (name.empty()) name = string_attribute(unit, DW_AT_GNU_dwo_name);
  if (name.empty() || would_block(join(directory_, name)) ||
      would_block(join(join(directory_, string_attribute(unit, DW_AT_comp_dir)), name))) {
    return unit;
  }
  Dwarf_Die split = {};
  dwarf_cu_info(unit.cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
  if (split.cu == nullptr) return unit;
  detach_from_file(dwarf_getelf(dwarf_cu_getdwarf(split.cu)));
  return split;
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
