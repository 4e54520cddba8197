#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "profiler/symbols/elf/elf_file.h"

namespace gyre::symbols {

// libdw's handle on just those sections that name code.
//
// Given the file itself, libdw would inflate every section (variable locations and macros too) with
// zlib, and open whatever the file refers to without checking that it matches.
class DwarfFile {
 public:
  // Null if there is no usable DWARF. Keeps no descriptor, and no reference to `elf`.
  static std::unique_ptr<DwarfFile> open(const ElfFile& elf, const std::string& root);

  Dwarf* get() const { return dwarf_.get(); }
  // Whether some section is a view of the file. Others are copies, which outlast any change to it.
  bool is_mapped() const { return mapped_; }

  // The entry that has a unit's functions: `unit` itself or, with split DWARF, its twin in a .dwo file.
  Dwarf_Die full_unit(Dwarf_Die unit) const;

 private:
  static std::unique_ptr<DwarfFile> from_sections(const ElfFile& elf, bool may_map);
  bool add_section(const std::string& name, uint32_t type, Bytes contents);

  bool mapped_ = false;
  std::string directory_;
  std::unique_ptr<DwarfFile> shared_;
  std::string section_names_ = std::string(1, '\0');
  std::vector<Bytes> sections_;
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
