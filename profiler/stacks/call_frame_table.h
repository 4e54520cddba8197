#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <optional>

#include "platform/cpu/frame_rule.h"
#include "profiler/symbols/elf/elf_file.h"

namespace gyre::stacks {

// DWARF's call frame information, as libdw interprets it. It is a copy, which outlasts any change to the
// file.
class CallFrameTable {
 public:
  // Both return null if there is no such table. `.eh_frame` needs either an index or a section header.
  static std::unique_ptr<CallFrameTable> of_eh_frame(const symbols::ElfFile& elf);
  static std::unique_ptr<CallFrameTable> of_debug_frame(const symbols::ElfFile& elf);

  // Empty if the table does not cover the address, or says something that a FrameRule cannot.
  std::optional<cpu::FrameRule> rule_at(uint64_t address) const;
  // Whether the rule changes at `address`, as it does at the start of a function.
  bool has_row_at(uint64_t address) const;

 private:
  struct Section {
    std::string_view name;
    uint64_t address;
    std::string_view contents;
  };

  CallFrameTable(uint16_t machine, std::initializer_list<Section> sections);

  std::string image_;  // an ELF file with nothing but the table
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_{nullptr, dwarf_end};
  std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> own_table_{nullptr, dwarf_cfi_end};
  Dwarf_CFI* table_ = nullptr;  // belongs to one of the two above
};

}  // namespace gyre::stacks
