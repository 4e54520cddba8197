#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "profiler/symbols/dwarf/dwarf_index.h"

namespace gyre::heap {

// The DWARF of one executable or library, wherever it is kept, and the places of its variables. Addresses are
// the file's own. Read it under a MappingGuard.
class ModuleDwarf {
 public:
  struct Global {
    uint64_t address;  // or the offset among the module's thread-local variables
    Dwarf_Die die;
  };

  // A variable that is in a register, or at an offset from the address in one.
  struct Local {
    static constexpr int kCallFrame = -1;  // stands for the caller's stack pointer

    Dwarf_Die die;
    int base = kCallFrame;  // a register, by its number in DWARF
    int64_t offset = 0;
    bool is_in_register = false;
    bool is_indirect = false;  // the place has the variable's address
  };

  // Null if there is no DWARF. `elf` must outlive the result. See find_debug_file for the other arguments.
  static std::unique_ptr<ModuleDwarf> open(const symbols::ElfFile& elf, const std::string& path,
                                           const std::string& root, bool may_download);

  // Call for each of the module's thread-local variables, before `for_each_unit`.
  void expect_thread_local(std::string_view symbol) { placeless_[identifier_in(symbol)]; }

  // Visits the root of every unit. Meanwhile the visitor passes the unit's variables to `add_variable`.
  void for_each_unit(const std::function<void(Dwarf_Die)>& visit);
  void add_variable(Dwarf_Die variable);

  // The variables that begin nearest below `address`, or at it.
  std::span<const Global> globals_near(uint64_t address, bool is_thread_local) const;
  // GCC gives a thread-local variable no place on some CPUs. This finds one by its symbol and its size.
  std::optional<Dwarf_Die> placeless_variable(std::string_view symbol, uint64_t size) const;
  std::optional<Dwarf_Die> function_at(uint64_t address);
  // The variables that are in scope at `address`, and have a plain place there.
  std::vector<Local> locals_at(uint64_t address);

 private:
  ModuleDwarf(const symbols::ElfFile& elf, std::unique_ptr<symbols::DwarfFile> file,
              std::vector<std::string> paths, const std::string& root);

  static std::string identifier_in(std::string_view symbol);
  void add_placeless(Dwarf_Die variable);
  std::optional<symbols::DwarfIndex::Place> place_of(uint64_t address);
  bool has_address(Dwarf_Die scope, uint64_t address) const;

  const symbols::ElfFile& elf_;
  std::unique_ptr<symbols::DwarfFile> file_;
  symbols::SplitUnits split_units_;
  std::optional<symbols::DwarfIndex> index_;
  uint64_t address_table_ = 0;      // where the unit that is being visited has its part of .debug_addr
  std::vector<Global> globals_[2];  // by address; the second are thread-local
  absl::flat_hash_map<std::string, std::vector<Dwarf_Die>>
      placeless_;  // by the identifiers of thread-local ones
};

}  // namespace gyre::heap
