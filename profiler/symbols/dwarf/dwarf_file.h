#pragma once

#include <elfutils/libdw.h>

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "profiler/symbols/elf/elf_file.h"

namespace gyre::symbols {

// The sections of a .dwo file that name code.
inline constexpr std::string_view kSplitSections[] = {".debug_info.dwo",     ".debug_abbrev.dwo",
                                                      ".debug_str.dwo",      ".debug_str_offsets.dwo",
                                                      ".debug_rnglists.dwo", ".debug_types.dwo"};

// libdw's handle on just those sections that name code, and on request those that place local variables.
//
// Given the file itself, libdw would inflate every section (variable locations and macros too) with
// zlib, and open whatever the file refers to without checking that it matches.
class DwarfFile {
 public:
  using Sections = std::map<std::string, std::string_view>;

  // These return null if there is no usable DWARF. They keep no descriptor, and no reference to `elf`.
  static std::unique_ptr<DwarfFile> open(const ElfFile& elf, const std::string& root,
                                         bool with_locations = false);
  // A .dwo file, or an object file that has the same sections.
  static std::unique_ptr<DwarfFile> open_split(const ElfFile& elf);
  // Parts of a file that the caller keeps in memory.
  static std::unique_ptr<DwarfFile> of_views(Sections sections);

  Dwarf* get() const { return dwarf_.get(); }
  // The file into which `dwz` has moved what this one shares with others, or null.
  const DwarfFile* shared() const { return shared_.get(); }
  // Whether some section is a view of the file. Others are copies, which outlast any change to it.
  bool is_mapped() const { return mapped_; }
  // Empty if there is none.
  std::string_view section(const std::string& name) const;

 private:
  struct Headers {
    Elf64_Ehdr file;
    std::array<Elf64_Shdr, 18> sections;
  };

  static std::unique_ptr<DwarfFile> from_sections(const ElfFile& elf, bool may_map, bool with_locations);
  void keep(const std::string& name, Bytes contents);
  bool begin();

  bool mapped_ = false;
  std::unique_ptr<DwarfFile> shared_;
  std::string section_names_ = std::string(1, '\0');
  std::vector<Bytes> buffers_;
  Sections sections_;
  std::unique_ptr<Headers> headers_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_{nullptr, dwarf_end};
};

// Readers of attributes, which look through abstract origins and specifications.
const char* string_attribute(Dwarf_Die die, unsigned name);  // "" if absent
uint64_t number_attribute(Dwarf_Die die, unsigned name);     // 0 if absent
std::optional<Dwarf_Die> reference_attribute(Dwarf_Die die, unsigned name);

template <class Visitor>
void for_each_child(Dwarf_Die parent, Visitor visit) {
  Dwarf_Die child;
  if (dwarf_child(&parent, &child) != 0) return;
  do {
    visit(child);
  } while (dwarf_siblingof(&child, &child) == 0);
}

}  // namespace gyre::symbols
