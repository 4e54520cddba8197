#pragma once

#include "profiler/symbols/elf/elf_file.h"

namespace gyre::symbols {

// The symbols that the loader sees. It needs no section headers, so it serves for a process's memory too.
class DynamicSymbols {
 public:
  explicit DynamicSymbols(const ElfFile& elf);

  SymbolList all() const;
  // What the object exports under that name.
  std::optional<Elf64_Sym> find(std::string_view name) const;

 private:
  uint32_t word_at(uint64_t address) const {
    return load<uint32_t>(elf_->read_address(address, 4).view()).value_or(0);
  }
  uint32_t end_of_chain(uint32_t symbol) const;

  const ElfFile* elf_;
  uint64_t symbols_ = 0;
  uint64_t names_ = 0;
  uint64_t names_size_ = 0;
  uint32_t count_ = 0;  // as the older kind of hash table gives it
  // Of the GNU hash table, in which the symbols of a bucket lie together.
  uint64_t buckets_ = 0;
  uint64_t bucket_count_ = 0;
  uint32_t first_hashed_ = 0;
};

}  // namespace gyre::symbols
