#include "profiler/heap/types/module_dwarf.h"

#include <dwarf.h>

#include <algorithm>

#include "profiler/symbols/base/byte_cursor.h"
#include "profiler/symbols/base/regular_file.h"
#include "profiler/symbols/elf/debug_files.h"
#include "profiler/symbols/elf/demangle.h"

namespace gyre::heap {
namespace {

using symbols::ByteCursor;
using symbols::number_attribute;

// The operations that give the place which an attribute has at `address`.
std::span<const Dwarf_Op> location_at(Dwarf_Die die, unsigned name, uint64_t address) {
  Dwarf_Attribute attribute;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_getlocation_addr(dwarf_attr(&die, name, &attribute), address, &operations, &count, 1) != 1)
    return {};
  return {operations, count};
}

bool is_register(const Dwarf_Op& operation) {
  return operation.atom >= DW_OP_reg0 && operation.atom <= DW_OP_reg31;
}

bool is_register_and_offset(const Dwarf_Op& operation) {
  return operation.atom >= DW_OP_breg0 && operation.atom <= DW_OP_breg31;
}

std::optional<ModuleDwarf::Local> place_of_local(Dwarf_Die variable, Dwarf_Die function, uint64_t address) {
  std::span<const Dwarf_Op> operations = location_at(variable, DW_AT_location, address);
  if (operations.empty() || operations.size() > 2) return std::nullopt;
  ModuleDwarf::Local local{.die = variable};
  const Dwarf_Op& first = operations.front();
  if (is_register(first)) {
    local.base = first.atom - DW_OP_reg0;
    local.is_in_register = true;
    return operations.size() == 1 || operations[1].atom == DW_OP_piece ? std::optional(local) : std::nullopt;
  }
  local.is_indirect = operations.size() == 2;
  if (local.is_indirect && operations[1].atom != DW_OP_deref) return std::nullopt;
  local.offset = static_cast<int64_t>(first.number);
  if (is_register_and_offset(first)) {
    local.base = first.atom - DW_OP_breg0;
    return local;
  }
  operations = location_at(function, DW_AT_frame_base, address);
  if (first.atom != DW_OP_fbreg || operations.size() != 1) return std::nullopt;
  if (is_register(operations[0])) local.base = operations[0].atom - DW_OP_reg0;
  const bool is_known = is_register(operations[0]) || operations[0].atom == DW_OP_call_frame_cfa;
  return is_known ? std::optional(local) : std::nullopt;
}

}  // namespace

ModuleDwarf::ModuleDwarf(const symbols::ElfFile& elf, std::unique_ptr<symbols::DwarfFile> file,
                         std::vector<std::string> paths, const std::string& root)
    : elf_(elf), file_(std::move(file)), split_units_(*file_, std::move(paths), root) {}

std::unique_ptr<ModuleDwarf> ModuleDwarf::open(const symbols::ElfFile& elf, const std::string& path,
                                               const std::string& root, bool may_download) {
  const auto debug_file =
      symbols::has_dwarf(elf) ? nullptr : symbols::find_debug_file(elf, path, root, may_download);
  const symbols::ElfFile& source = debug_file ? *debug_file : elf;
  auto file = symbols::DwarfFile::open(source, root, /*with_locations=*/true);
  if (!file) return nullptr;
  std::vector paths = {path, symbols::read_link(symbols::path_of_descriptor(source.descriptor()))};
  return std::unique_ptr<ModuleDwarf>(new ModuleDwarf(elf, std::move(file), std::move(paths), root));
}

void ModuleDwarf::for_each_unit(const std::function<void(Dwarf_Die)>& visit) {
  for (const symbols::DwarfFile* file : {file_->shared(), static_cast<const symbols::DwarfFile*>(&*file_)}) {
    Dwarf_Die root;
    for (Dwarf_CU* unit = nullptr; file != nullptr && dwarf_get_units(file->get(), unit, &unit, nullptr,
                                                                      nullptr, &root, nullptr) == 0;) {
      if (root.addr == nullptr || dwarf_srclang(&root) == DW_LANG_Go) continue;
      address_table_ = number_attribute(root, DW_AT_addr_base) | number_attribute(root, DW_AT_GNU_addr_base);
      visit(split_units_.full_unit(root));
    }
  }
  for (std::vector<Global>& globals : globals_) std::ranges::stable_sort(globals, {}, &Global::address);
}

// libdw cannot look up the addresses of a split unit, so the few forms that a global's place takes are read
// here.
void ModuleDwarf::add_variable(Dwarf_Die variable) {
  Dwarf_Attribute attribute;
  Dwarf_Block block;
  if (dwarf_hasattr(&variable, DW_AT_location) == 0) return add_placeless(variable);
  if (dwarf_formblock(dwarf_attr(&variable, DW_AT_location, &attribute), &block) != 0) return;
  ByteCursor operations(std::string_view(reinterpret_cast<const char*>(block.data), block.length));
  const auto first = operations.take<uint8_t>();
  uint64_t address = 0;
  if (first == DW_OP_addr || first == DW_OP_const8u) {
    address = operations.take<uint64_t>();
  } else if (first == DW_OP_const4u) {
    address = operations.take<uint32_t>();
  } else if (first == DW_OP_addrx || first == DW_OP_constx || first == DW_OP_GNU_addr_index ||
             first == DW_OP_GNU_const_index) {
    const uint64_t entry = address_table_ + operations.take_varint() * sizeof address;
    address = ByteCursor(file_->section(".debug_addr"), entry).take<uint64_t>();
  } else {
    return;
  }
  const auto second = operations.take<uint8_t>();
  const bool is_thread_local = second == DW_OP_form_tls_address || second == DW_OP_GNU_push_tls_address;
  // A variable that the linker has dropped has the address 0.
  if (is_thread_local || (second == 0 && address != 0))
    globals_[is_thread_local ? 1 : 0].push_back({address, variable});
}

// "cache" for _ZZ4loadvE5cache, and for C's cache.0.
std::string ModuleDwarf::identifier_in(std::string_view symbol) {
  std::string name = symbols::demangle(std::string(symbol.substr(0, symbol.find_first_of(".@"))));
  name.erase(0, name.rfind(':') + 1);
  return name.substr(0, name.find_first_of("[<"));
}

void ModuleDwarf::add_placeless(Dwarf_Die variable) {
  const char* name = placeless_.empty() ? nullptr : dwarf_diename(&variable);
  const auto expected = name == nullptr ? placeless_.end() : placeless_.find(name);
  if (expected != placeless_.end() && dwarf_hasattr(&variable, DW_AT_declaration) == 0)
    expected->second.push_back(variable);
}

// Only a variable that other files can see has its symbol in DWARF. Of several others that fit, none is
// taken.
std::optional<Dwarf_Die> ModuleDwarf::placeless_variable(std::string_view symbol, uint64_t size) const {
  const auto named = placeless_.find(identifier_in(symbol));
  if (named == placeless_.end()) return std::nullopt;
  std::vector<Dwarf_Die> fitting;
  for (Dwarf_Die variable : named->second) {
    Dwarf_Attribute attribute;
    const char* own = dwarf_formstring(dwarf_attr_integrate(&variable, DW_AT_linkage_name, &attribute));
    if (own == nullptr && dwarf_hasattr_integrate(&variable, DW_AT_external) != 0)
      own = dwarf_diename(&variable);
    if (own != nullptr && own == symbol) return variable;
    auto type = own == nullptr ? symbols::reference_attribute(variable, DW_AT_type) : std::nullopt;
    Dwarf_Word own_size = 0;
    if (type && dwarf_aggregate_size(&*type, &own_size) == 0 && own_size == size) fitting.push_back(variable);
  }
  return fitting.size() == 1 ? std::optional(fitting.front()) : std::nullopt;
}

std::span<const ModuleDwarf::Global> ModuleDwarf::globals_near(uint64_t address, bool is_thread_local) const {
  const std::vector<Global>& globals = globals_[is_thread_local ? 1 : 0];
  const auto after = std::ranges::upper_bound(globals, address, {}, &Global::address);
  if (after == globals.begin()) return {};
  return {std::ranges::lower_bound(globals, after[-1].address, {}, &Global::address), after};
}

std::optional<symbols::DwarfIndex::Place> ModuleDwarf::place_of(uint64_t address) {
  if (!index_) index_.emplace(*file_, split_units_, elf_);
  auto place = index_->find(address);
  return place && !place->functions.empty() ? place : std::nullopt;
}

std::optional<Dwarf_Die> ModuleDwarf::function_at(uint64_t address) {
  const auto place = place_of(address);
  return place ? std::optional(place->functions.front()) : std::nullopt;
}

bool ModuleDwarf::has_address(Dwarf_Die scope, uint64_t address) const {
  const symbols::SplitUnit* split = split_units_.find(scope.cu);
  if (split == nullptr) return dwarf_haspc(&scope, address) == 1;
  return std::ranges::any_of(split->ranges_of(scope),
                             [&](symbols::AddressRange range) { return range.contains(address); });
}

std::vector<ModuleDwarf::Local> ModuleDwarf::locals_at(uint64_t address) {
  const auto place = place_of(address);
  if (!place) return {};
  std::vector<Local> locals;
  for (const Dwarf_Die& function : place->functions) {
    for (std::vector scopes = {function}; !scopes.empty();) {
      const Dwarf_Die scope = scopes.back();
      scopes.pop_back();
      symbols::for_each_child(scope, [&](Dwarf_Die child) {
        const int tag = dwarf_tag(&child);
        if (tag == DW_TAG_lexical_block && has_address(child, address)) scopes.push_back(child);
        if (tag != DW_TAG_variable && tag != DW_TAG_formal_parameter) return;
        if (const auto local = place_of_local(child, place->functions.front(), address))
          locals.push_back(*local);
      });
    }
  }
  return locals;
}

}  // namespace gyre::heap
