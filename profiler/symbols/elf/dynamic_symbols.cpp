#include "profiler/symbols/elf/dynamic_symbols.h"

#include <algorithm>

namespace gyre::symbols {

DynamicSymbols::DynamicSymbols(const ElfFile& elf) : elf_(&elf) {
  constexpr uint64_t kMaxSize = 1 << 20;
  const Elf64_Phdr* segment = elf.segment(PT_DYNAMIC);
  if (segment == nullptr) return;
  const Bytes entries = elf.read_address(segment->p_vaddr, std::min(segment->p_filesz, kMaxSize));
  for (const Elf64_Dyn& entry : entries.as<Elf64_Dyn>()) {
    // The loader adds the bias in place, where it can write.
    const uint64_t address = entry.d_un.d_ptr - (entry.d_un.d_ptr < elf.bias() ? 0 : elf.bias());
    if (entry.d_tag == DT_NULL) break;
    if (entry.d_tag == DT_SYMTAB) symbols_ = address;
    if (entry.d_tag == DT_STRTAB) names_ = address;
    if (entry.d_tag == DT_STRSZ) names_size_ = entry.d_un.d_val;
    if (entry.d_tag == DT_HASH) count_ = word_at(address + 4);
    if (entry.d_tag == DT_GNU_HASH) {  // four words, a Bloom filter, the buckets, and a word for each symbol
      bucket_count_ = word_at(address);
      first_hashed_ = word_at(address + 4);
      buckets_ = address + 16 + uint64_t{8} * word_at(address + 8);
    }
  }
}

// The word of a bucket's last symbol has its low bit set.
uint32_t DynamicSymbols::end_of_chain(uint32_t symbol) const {
  if (symbol < first_hashed_) return symbol;
  for (;; ++symbol) {
    const uint32_t word = word_at(buckets_ + 4 * (bucket_count_ + symbol - first_hashed_));
    if (word == 0 || (word & 1) != 0) return symbol + 1;
  }
}

SymbolList DynamicSymbols::all() const {
  const Bytes buckets = elf_->read_address(buckets_, 4 * bucket_count_);
  const uint32_t count = buckets.size() < 4 ? count_ : end_of_chain(std::ranges::max(buckets.as<uint32_t>()));
  return {elf_->read_address(symbols_, count * sizeof(Elf64_Sym)), elf_->read_address(names_, names_size_)};
}

std::optional<Elf64_Sym> DynamicSymbols::find(std::string_view name) const {
  uint32_t hash = 5381;
  for (const unsigned char letter : name) hash = hash * 33 + letter;
  const uint32_t first = bucket_count_ == 0 ? 0 : word_at(buckets_ + 4 * (hash % bucket_count_));
  const uint32_t end = bucket_count_ == 0 ? count_ : end_of_chain(first);
  const Bytes candidates =
      elf_->read_address(symbols_ + first * sizeof(Elf64_Sym), (end - first) * sizeof(Elf64_Sym));
  for (const Elf64_Sym& symbol : candidates.as<Elf64_Sym>()) {
    if (symbol.st_shndx != SHN_UNDEF &&
        elf_->read_address(names_ + symbol.st_name, name.size() + 1).string_at(0) == name)
      return symbol;
  }
  return std::nullopt;
}

}  // namespace gyre::symbols
