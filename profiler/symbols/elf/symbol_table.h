#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "profiler/symbols/base/range_map.h"
#include "profiler/symbols/elf/elf_file.h"
#include "profiler/symbols/elf/unwind_table.h"

namespace gyre::symbols {

struct Symbol {
  std::string_view name;  // as stored: mangled, and perhaps with a version
  AddressRange range;
};

// The functions and variables in an object's symbol tables.
class SymbolTable {
 public:
  // `debug_file` may be null, and is not kept.
  SymbolTable(const ElfFile& elf, const ElfFile* debug_file, const UnwindTable& unwind_table);

  // The symbol that covers `address`; of several aliases, the one that programmers know.
  std::optional<Symbol> find(uint64_t address) const;
  std::optional<Symbol> find_variable(uint64_t address) const;

 private:
  void add(const ElfFile& elf, SymbolList symbols);
  void drop_inner_labels(const ElfFile& elf);
  bool is_doubtful_label(uint64_t address) const;
  std::optional<Symbol> find_unsized(uint64_t address) const;

  struct Entry {
    uint64_t start;
    uint64_t end;  // of its section, if it has no size
    const char* name;
    uint8_t binding;
    bool sized;
    bool is_label;  // local, with no type or size
  };

  const Entry& best_alias(uint64_t start, uint64_t address) const;

  const UnwindTable& unwind_table_;
  bool has_local_symbols_ = false;
  std::vector<Bytes> names_;
  std::vector<Entry> entries_;  // by start
  RangeMap<bool> sized_;
  RangeMap<const char*> variables_;  // only those that can be written
};

}  // namespace gyre::symbols
