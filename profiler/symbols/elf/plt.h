#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>

#include "profiler/symbols/elf/elf_file.h"
#include "profiler/symbols/elf/symbol_table.h"

namespace gyre::symbols {

// The stubs through which an object calls functions that the loader finds for it.
class Plt {
 public:
  Plt(const ElfFile& elf, const SymbolTable& symbols) : elf_(elf), symbols_(symbols) {}

  // The function to which the stub that holds `address` jumps; empty if there is no stub.
  std::string target_of_stub(uint64_t address);
  // The function whose address the loader puts in the pointer at `slot`; empty if there is none.
  std::string target_of_slot(uint64_t slot);

 private:
  void read_relocations();
  std::string target_of(const Elf64_Rela& relocation) const;

  const ElfFile& elf_;
  const SymbolTable& symbols_;
  std::optional<absl::flat_hash_map<uint64_t, Elf64_Rela>> relocations_;  // by the slot that they fill
};

}  // namespace gyre::symbols
