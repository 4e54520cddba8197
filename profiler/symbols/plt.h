#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>

#include "profiler/symbols/elf_file.h"
#include "profiler/symbols/symbol_table.h"

namespace gyre::symbols {

// The stubs through which an object calls functions that the loader finds for it.
class Plt {
 public:
  Plt(const ElfFile& elf, const SymbolTable& symbols) : elf_(elf), symbols_(symbols) {}

  // "memcpy@plt", if `address` is in a stub.
  std::optional<std::string> name_at(uint64_t address);

 private:
  void read_relocations();
  std::string target_of(const Elf64_Rela& relocation) const;

  const ElfFile& elf_;
  const SymbolTable& symbols_;
  std::optional<absl::flat_hash_map<uint64_t, Elf64_Rela>> relocations_;  // by the slot that they fill
};

}  // namespace gyre::symbols
