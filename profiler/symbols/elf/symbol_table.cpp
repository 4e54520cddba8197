#include "profiler/symbols/elf/symbol_table.h"

#include <tuple>

#include "profiler/symbols/elf/debug_files.h"

namespace gyre::symbols {
namespace {

// Lower is better: `read` before `__read`, `free` before `cfree`, and `fopen` before `fopen64`.
auto alias_rank(std::string_view symbol, uint8_t binding) {
  const std::string_view name = symbol.substr(0, symbol.find('@'));
  return std::tuple(name.find_first_not_of('_'), binding == STB_LOCAL, name.size(), binding == STB_WEAK,
                    name);
}

// The dynamic section does not say how many symbols there are, but the hash tables do.
uint64_t count_dynamic_symbols(const ElfFile& elf, uint64_t hash, uint64_t gnu_hash) {
  const auto word_at = [&](uint64_t address) { return load<uint32_t>(elf.read_address(address, 4).view()); };
  if (hash != 0) return word_at(hash + 4).value_or(0);
  struct GnuHashHeader {
    uint32_t buckets, first_symbol, filter_words, shift;
  };
  const auto header = load<GnuHashHeader>(elf.read_address(gnu_hash, sizeof(GnuHashHeader)).view());
  if (gnu_hash == 0 || !header) return 0;
  const uint64_t buckets_address = gnu_hash + sizeof(GnuHashHeader) + uint64_t{8} * header->filter_words;
  const Bytes buckets = elf.read_address(buckets_address, uint64_t{4} * header->buckets);
  if (buckets.size() < 4) return 0;
  uint64_t last = std::ranges::max(buckets.as<uint32_t>());
  if (last < header->first_symbol) return 0;
  const uint64_t chains = buckets_address + buckets.size();
  while ((word_at(chains + 4 * (last - header->first_symbol)).value_or(1) & 1) == 0) ++last;
  return last + 1;
}

}  // namespace

SymbolTable::SymbolTable(const ElfFile& elf, const ElfFile* debug_file, const UnwindTable& unwind_table)
    : unwind_table_(unwind_table) {
  if (debug_file != nullptr) add_section(*debug_file, ".symtab");
  if (entries_.empty()) add_section(elf, ".symtab");
  if (const auto embedded = entries_.empty() ? embedded_symbol_file(elf) : nullptr)
    add_section(*embedded, ".symtab");
  has_local_symbols_ = std::ranges::count(entries_, STB_LOCAL, &Entry::binding) > 0;
  if (elf.section(".dynsym") == nullptr) {
    add_dynamic_segment(elf);
  } else {
    add_section(elf, ".dynsym");
  }
  std::ranges::sort(entries_, {}, &Entry::start);
  for (const Entry& entry : entries_) {
    if (entry.sized) sized_.add({entry.start, entry.end}, true);
  }
  sized_.sort();
}

void SymbolTable::add_section(const ElfFile& elf, std::string_view name) {
  const Elf64_Shdr* table = elf.section(name);
  if (table == nullptr || table->sh_link >= elf.sections().size()) return;
  add(elf, elf.read_section(table), elf.read_section(&elf.sections()[table->sh_link]));
}

void SymbolTable::add_dynamic_segment(const ElfFile& elf) {
  // In an image taken from memory, the loader has added its bias to these addresses. Linkers put the
  // first of the tables in the file's first page, which tells the bias.
  const uint64_t symbols = elf.dynamic_value(DT_SYMTAB);
  const uint64_t names = elf.dynamic_value(DT_STRTAB);
  const uint64_t hash = elf.dynamic_value(DT_HASH);
  const uint64_t gnu_hash = elf.dynamic_value(DT_GNU_HASH);
  if (symbols == 0 || names == 0) return;
  const uint64_t lowest =
      std::min({symbols, names, hash == 0 ? names : hash, gnu_hash == 0 ? names : gnu_hash});
  const uint64_t bias =
      elf.read_address(symbols, 1).empty() ? (lowest & ~uint64_t{4095}) - elf.first_address() : 0;
  Bytes text = elf.read_address(names - bias, elf.dynamic_value(DT_STRSZ));
  const auto first = load<Elf64_Sym>(elf.read_address(symbols - bias, sizeof(Elf64_Sym)).view());
  const bool fits = first && first->st_name == 0 && first->st_info == 0 && first->st_value == 0 &&
                    text.view().starts_with('\0') && text.view().ends_with('\0');
  if (!fits) return;
  const uint64_t count =
      count_dynamic_symbols(elf, hash == 0 ? 0 : hash - bias, gnu_hash == 0 ? 0 : gnu_hash - bias);
  add(elf, elf.read_address(symbols - bias, count * sizeof(Elf64_Sym)), std::move(text));
}

void SymbolTable::add(const ElfFile& elf, const Bytes& symbols, Bytes names) {
  for (const Elf64_Sym& symbol : symbols.as<Elf64_Sym>()) {
    const char* name = names.string_at(symbol.st_name);
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx >= SHN_LORESERVE || *name == '\0') continue;
    const Elf64_Shdr* section =
        symbol.st_shndx < elf.sections().size() ? &elf.sections()[symbol.st_shndx] : nullptr;
    const int type = ELF64_ST_TYPE(symbol.st_info);
    const bool code_label =
        type == STT_NOTYPE && section != nullptr && (section->sh_flags & SHF_EXECINSTR) != 0;
    if (type != STT_FUNC && type != STT_GNU_IFUNC && !code_label) continue;
    const bool sized = symbol.st_size != 0;
    const uint64_t end =
        sized || section == nullptr ? symbol.st_value + symbol.st_size : section->sh_addr + section->sh_size;
    entries_.push_back(
        {symbol.st_value, end, name, static_cast<uint8_t>(ELF64_ST_BIND(symbol.st_info)), sized});
  }
  names_.push_back(std::move(names));
}

const SymbolTable::Entry& SymbolTable::best_alias(uint64_t start, uint64_t address) const {
  const auto first = std::ranges::lower_bound(entries_, start, {}, &Entry::start);
  const auto last = std::ranges::upper_bound(entries_, start, {}, &Entry::start);
  return *std::ranges::min_element(first, last, {}, [&](const Entry& entry) {
    return std::tuple(address >= entry.end, !entry.sized, alias_rank(entry.name, entry.binding));
  });
}

std::optional<Symbol> SymbolTable::find(uint64_t address) const {
  const auto* covering = sized_.find(address);
  if (covering == nullptr) return find_unsized(address);
  const Entry& entry = best_alias(covering->range.start, address);
  return Symbol{entry.name, {entry.start, entry.end}};
}

// Hand-written assembly often gives no size. Such a symbol reaches as far as its unwind entry does
// or, in a table that lists every function, as far as the next one.
std::optional<Symbol> SymbolTable::find_unsized(uint64_t address) const {
  const auto function = unwind_table_.function_at(address);
  const auto after =
      std::ranges::upper_bound(entries_, function ? function->start : address, {}, &Entry::start);
  if (after == entries_.begin()) return std::nullopt;
  const Entry& entry = best_alias(after[-1].start, address);
  if (entry.sized) return std::nullopt;
  if (function)
    return function->start == entry.start ? std::optional(Symbol{entry.name, *function}) : std::nullopt;
  if (!has_local_symbols_ || address >= entry.end || unwind_table_.start_before(address) >= entry.start) {
    return std::nullopt;
  }
  return Symbol{entry.name,
                {entry.start, after == entries_.end() ? entry.end : std::min(entry.end, after->start)}};
}

}  // namespace gyre::symbols
