#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <memory>

#include "profiler/symbols/dwarf/dwarf_file.h"

namespace gyre::symbols {

// A .dwp file. It has the sections of many .dwo files joined end to end, and an index of which part of each
// section belongs to which unit (DWARF 5, section 7.3.5).
class DwarfPackage {
 public:
  // Null unless `elf` is a package.
  static std::unique_ptr<DwarfPackage> open(std::unique_ptr<ElfFile> elf);

  // What the unit's .dwo file had, or null. It is a view of this object.
  std::unique_ptr<DwarfFile> extract(uint64_t unit_id) const;
  // False once the file has changed under a section that is mapped.
  bool is_intact() const { return !is_mapped_ || elf_->unchanged(); }

 private:
  std::unique_ptr<ElfFile> elf_;
  bool is_mapped_ = false;
  std::map<std::string_view, Bytes> sections_;
  Bytes index_;
  uint64_t columns_ = 0;
  uint64_t rows_ = 0;
  uint64_t table_ = 0;  // where the index has a row of sections' numbers, then all offsets, then all sizes
  absl::flat_hash_map<uint64_t, uint32_t> row_by_id_;  // counted from 1
};

}  // namespace gyre::symbols
