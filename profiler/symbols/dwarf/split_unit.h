#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "profiler/symbols/base/range_map.h"
#include "profiler/symbols/dwarf/dwarf_file.h"

namespace gyre::symbols {

// A unit in a .dwo file. The linker never sees that file, so the unit's addresses are indices into a table
// in the binary, and its files and lines are those of its skeleton there.
class SplitUnit {
 public:
  SplitUnit(Dwarf_Die skeleton, const DwarfFile& binary, const DwarfFile& split_file);

  Dwarf_Die skeleton() const { return skeleton_; }
  // The code of one of the unit's entries.
  std::vector<AddressRange> ranges_of(Dwarf_Die die) const;

 private:
  uint64_t address(uint64_t index) const;
  std::optional<uint64_t> address_in(Dwarf_Attribute* attribute) const;
  std::optional<uint64_t> list_offset(Dwarf_Attribute attribute) const;
  std::vector<AddressRange> read_pairs(uint64_t offset) const;
  std::vector<AddressRange> read_list(uint64_t offset) const;

  Dwarf_Die skeleton_;
  Dwarf_Half version_ = 0;
  uint8_t offset_size_ = 0;
  Dwarf_Addr base_ = 0;  // what ranges count from, until a list names another address
  std::string_view addresses_;
  uint64_t addresses_start_;
  std::string_view lists_;    // of ranges
  uint64_t lists_start_ = 0;  // of this unit's lists in DWARF 4, and of the table of their offsets in DWARF 5
};

}  // namespace gyre::symbols
