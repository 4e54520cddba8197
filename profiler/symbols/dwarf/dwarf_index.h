#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <vector>

#include "profiler/symbols/base/range_map.h"
#include "profiler/symbols/dwarf/split_units.h"

namespace gyre::symbols {

// Finds the DWARF entries for an address. Each level (units, a unit's functions, the calls inlined
// into a function) is indexed once, when an address first leads there.
class DwarfIndex {
 public:
  struct Place {
    Dwarf_Die unit;                    // the one with the line table
    std::vector<Dwarf_Die> functions;  // the real one, then those inlined; empty if there are only lines
  };

  DwarfIndex(const DwarfFile& file, SplitUnits& split_units, const ElfFile& elf);

  std::optional<Place> find(uint64_t address);
  // Where `function` is entered.
  std::optional<uint64_t> entry_of(Dwarf_Die function) const;
  // Where a copy of an inlined function is entered, if one has been seen that stands by itself.
  std::optional<uint64_t> entry_of_copy(Dwarf_Die inlined) const;

 private:
  struct Unit {
    Dwarf_Die root;
    RangeMap<Dwarf_Die> functions;
    bool searched_everywhere = false;
  };

  template <class Visitor>
  void for_each_range(Dwarf_Die die, Visitor visit) const;
  std::optional<Dwarf_Die> unit_at(uint64_t address);
  void add_unlisted_units();
  std::optional<Dwarf_Die> function_at(Dwarf_Die unit_die, uint64_t address);
  void add_functions(Unit& unit, Dwarf_Die scope, int depth);
  void add_inlined_calls(RangeMap<Dwarf_Die>& calls, Dwarf_Die scope, int depth) const;

  const DwarfFile& file_;
  SplitUnits& split_units_;
  const ElfFile& elf_;
  RangeMap<Dwarf_Off> unit_ranges_;
  std::vector<Dwarf_Off> listed_units_;
  bool has_all_units_ = false;
  // All by the address of an entry.
  absl::flat_hash_map<const void*, Unit> units_;
  absl::flat_hash_map<const void*, RangeMap<Dwarf_Die>> inlined_calls_;
  absl::flat_hash_map<const void*, uint64_t> copies_;
};

}  // namespace gyre::symbols
