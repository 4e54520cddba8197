#include "profiler/symbols/dwarf/dwarf_index.h"

#include <dwarf.h>

namespace gyre::symbols {
namespace {

constexpr int kMaxScopeDepth = 64;
constexpr size_t kMaxInlineDepth = 256;

const void* origin_of(Dwarf_Die die) {
  const auto origin = reference_attribute(die, DW_AT_abstract_origin);
  return origin ? origin->addr : nullptr;
}

}  // namespace

// Code that the linker has dropped keeps its entries, with a start of 0 or -1 and its old size.
template <class Visitor>
void DwarfIndex::for_each_range(Dwarf_Die die, Visitor visit) const {
  if (const SplitUnit* split = split_units_.find(die.cu)) {
    for (const AddressRange range : split->ranges_of(die)) {
      if (elf_.is_code(range.start)) visit(range);
    }
    return;
  }
  Dwarf_Addr base = 0;
  AddressRange range;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &range.start, &range.end)) > 0;) {
    if (elf_.is_code(range.start)) visit(range);
  }
}

DwarfIndex::DwarfIndex(const DwarfFile& file, SplitUnits& split_units, const ElfFile& elf)
    : file_(file), split_units_(split_units), elf_(elf) {
  Dwarf_Aranges* ranges = nullptr;
  size_t count = 0;
  if (dwarf_getaranges(file.get(), &ranges, &count) != 0) return;
  for (size_t i = 0; i < count; ++i) {
    Dwarf_Addr start = 0;
    Dwarf_Word size = 0;
    Dwarf_Off unit = 0;
    if (dwarf_getarangeinfo(dwarf_onearange(ranges, i), &start, &size, &unit) != 0) continue;
    if (elf.is_code(start)) unit_ranges_.add({start, start + size}, unit);
    listed_units_.push_back(unit);
  }
  unit_ranges_.sort();
}

// Clang and rustc may leave their units out of .debug_aranges.
void DwarfIndex::add_unlisted_units() {
  has_all_units_ = true;
  std::ranges::sort(listed_units_);
  Dwarf_Die root;
  for (Dwarf_CU* unit = nullptr;
       dwarf_get_units(file_.get(), unit, &unit, nullptr, nullptr, &root, nullptr) == 0;) {
    if (root.addr == nullptr) continue;
    const Dwarf_Off offset = dwarf_dieoffset(&root);
    if (std::ranges::binary_search(listed_units_, offset)) continue;
    for_each_range(root, [&](AddressRange range) { unit_ranges_.add(range, offset); });
  }
  listed_units_ = {};
  unit_ranges_.sort();
}

std::optional<Dwarf_Die> DwarfIndex::unit_at(uint64_t address) {
  if (!has_all_units_ && unit_ranges_.find(address) == nullptr) add_unlisted_units();
  const auto* found = unit_ranges_.find(address);
  Dwarf_Die unit;
  if (found == nullptr || dwarf_offdie(file_.get(), found->value, &unit) == nullptr) return std::nullopt;
  return unit;
}

// Most of a unit is types, and few functions are defined inside types or other functions. So those
// are searched only after an address has been missed.
std::optional<Dwarf_Die> DwarfIndex::function_at(Dwarf_Die unit_die, uint64_t address) {
  const auto [known, added] = units_.try_emplace(unit_die.addr);
  Unit& unit = known->second;
  const auto index = [&] {
    unit.functions = {};
    add_functions(unit, unit.root, 0);
    unit.functions.sort();
  };
  if (added) {
    unit.root = split_units_.full_unit(unit_die);
    index();
  }
  if (!unit.searched_everywhere && unit.functions.find(address) == nullptr) {
    unit.searched_everywhere = true;
    index();
  }
  const auto* found = unit.functions.find(address);
  return found == nullptr ? std::nullopt : std::optional(found->value);
}

void DwarfIndex::add_functions(Unit& unit, Dwarf_Die scope, int depth) {
  if (depth == kMaxScopeDepth) return;
  for_each_child(scope, [&](Dwarf_Die child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) {
      for_each_range(child, [&](AddressRange range) {
        unit.functions.add(range, child);
        if (const void* origin = origin_of(child)) copies_.try_emplace(origin, range.start);
      });
    }
    if (unit.searched_everywhere || tag == DW_TAG_namespace || tag == DW_TAG_module) {
      add_functions(unit, child, depth + 1);
    }
  });
}

void DwarfIndex::add_inlined_calls(RangeMap<Dwarf_Die>& calls, Dwarf_Die scope, int depth) const {
  if (depth == kMaxScopeDepth) return;
  for_each_child(scope, [&](Dwarf_Die child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_inlined_subroutine) {
      for_each_range(child, [&](AddressRange range) { calls.add(range, child); });
    } else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block) {
      add_inlined_calls(calls, child, depth + 1);
    }
  });
}

std::optional<DwarfIndex::Place> DwarfIndex::find(uint64_t address) {
  const auto unit = unit_at(address);
  if (!unit) return std::nullopt;
  Place place = {*unit, {}};
  for (auto function = function_at(*unit, address); function && place.functions.size() < kMaxInlineDepth;) {
    place.functions.push_back(*function);
    const auto [known, added] = inlined_calls_.try_emplace(function->addr);
    RangeMap<Dwarf_Die>& calls = known->second;
    if (added) {
      add_inlined_calls(calls, *function, 0);
      calls.sort();
    }
    const auto* call = calls.find(address);
    function = call == nullptr ? std::nullopt : std::optional(call->value);
  }
  return place;
}

std::optional<uint64_t> DwarfIndex::entry_of(Dwarf_Die function) const {
  std::optional<uint64_t> entry;
  for_each_range(function, [&](AddressRange range) { entry = entry.value_or(range.start); });
  return entry;
}

std::optional<uint64_t> DwarfIndex::entry_of_copy(Dwarf_Die inlined) const {
  const auto copy = copies_.find(origin_of(inlined));
  return copy == copies_.end() ? std::nullopt : std::optional(copy->second);
}

}  // namespace gyre::symbols
