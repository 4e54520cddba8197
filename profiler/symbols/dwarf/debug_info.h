#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <string>
#include <vector>

#include "profiler/symbols/dwarf/dwarf_index.h"
#include "profiler/symbols/dwarf/dwarf_names.h"
#include "profiler/symbols/dwarf/source_frame.h"
#include "profiler/symbols/elf/symbol_table.h"

namespace gyre::symbols {

// Turns the DWARF entries at an address into frames.
class DebugInfo {
 public:
  // See SplitUnits for `paths` and `root`.
  DebugInfo(std::unique_ptr<DwarfFile> file, const ElfFile& elf, const SymbolTable& symbols,
            std::vector<std::string> paths, std::string root);

  // False once a package of split DWARF has changed under it.
  bool is_intact() const { return split_units_.is_intact(); }
  // Outermost first; empty if the address is not described. The first may be left without a name.
  std::vector<SourceFrame> frames_at(uint64_t address);

 private:
  struct Position {
    std::string file;
    uint32_t line = 0;
  };

  struct LineTable {
    Dwarf_Files* files = nullptr;
    Dwarf_Lines* rows = nullptr;  // by address
    size_t size = 0;
  };

  LineTable line_table_of(Dwarf_Die unit);
  std::string real_function_name(Dwarf_Die function, const std::optional<Symbol>& symbol);
  std::string inlined_function_name(Dwarf_Die call);
  Position definition_of(Dwarf_Die function);
  Position position_in(Dwarf_Die die, unsigned file_attribute, unsigned line_attribute);
  Position position_at(Dwarf_Die unit, uint64_t address);
  std::string full_path(Dwarf_Die unit, const char* path);

  std::unique_ptr<DwarfFile> file_;
  const SymbolTable& symbols_;
  SplitUnits split_units_;
  DwarfIndex index_;
  DwarfNames names_;
  absl::flat_hash_map<Dwarf_CU*, LineTable> line_tables_;
  absl::flat_hash_map<std::pair<const char*, const char*>, std::string> paths_;  // by directory and path
};

}  // namespace gyre::symbols
