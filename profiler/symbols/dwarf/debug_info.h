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
  DebugInfo(std::unique_ptr<DwarfFile> file, const ElfFile& elf, const SymbolTable& symbols);

  // Outermost first; empty if the address is not described. The first may be left without a name.
  std::vector<SourceFrame> frames_at(uint64_t address);

 private:
  struct Position {
    std::string file;
    uint32_t line = 0;
  };

  std::string real_function_name(Dwarf_Die function, const std::optional<Symbol>& symbol);
  std::string inlined_function_name(Dwarf_Die call);
  Position definition_of(Dwarf_Die function);
  Position position_in(Dwarf_Die die, unsigned file_attribute, unsigned line_attribute);
  Position position_at(Dwarf_Die unit, uint64_t address);
  std::string full_path(Dwarf_Die unit, const char* path);

  std::unique_ptr<DwarfFile> file_;
  const SymbolTable& symbols_;
  DwarfIndex index_;
  DwarfNames names_;
  absl::flat_hash_map<std::pair<const char*, const char*>, std::string> paths_;  // by directory and path
};

}  // namespace gyre::symbols
