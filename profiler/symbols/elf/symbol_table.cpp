#include "profiler/symbols/elf/symbol_table.h"

#include <tuple>

#include "profiler/symbols/elf/debug_files.h"
#include "profiler/symbols/elf/dynamic_symbols.h"
#include "profiler/symbols/elf/local_labels.h"

namespace gyre::symbols {
namespace {

// Lower is better: `read` before `__read`, `free` before `cfree`, and `fopen` before `fopen64`.
auto alias_rank(std::string_view symbol, uint8_t binding) {
  const std::string_view name = symbol.substr(0, symbol.find('@'));
  return std::tuple(name.find_first_not_of('_'), binding == STB_LOCAL, name.size(), binding == STB_WEAK,
                    name);
}

}  // namespace

SymbolTable::SymbolTable(const ElfFile& elf, const ElfFile* debug_file, const UnwindTable& unwind_table)
    : unwind_table_(unwind_table) {
  if (debug_file != nullptr) add(*debug_file, debug_file->read_symbols(".symtab"));
  if (entries_.empty()) add(elf, elf.read_symbols(".symtab"));
  if (const auto embedded = entries_.empty() ? embedded_symbol_file(elf) : nullptr)
    add(*embedded, embedded->read_symbols(".symtab"));
  has_local_symbols_ = std::ranges::count(entries_, STB_LOCAL, &Entry::binding) > 0;
  add(elf, elf.section(".dynsym") != nullptr ? elf.read_symbols(".dynsym") : DynamicSymbols(elf).all());
  std::ranges::sort(entries_, {}, &Entry::start);
  for (const Entry& entry : entries_) {
    if (entry.sized) sized_.add({entry.start, entry.end}, true);
  }
  sized_.sort();
  variables_.sort();
  drop_inner_labels(elf);
}

void SymbolTable::drop_inner_labels(const ElfFile& elf) {
  std::erase_if(entries_, [&](const Entry& entry) {
    if (!entry.is_label) return false;
    const auto* covering = sized_.find(entry.start);
    const auto function = covering != nullptr ? covering->range : unwind_table_.function_at(entry.start);
    return is_inner_label_name(entry.name) || (function && function->start != entry.start);
  });
  // Of the other labels, only the code can tell. Each run of them is judged with the symbol before it.
  std::vector<uint64_t> inner;
  std::vector<uint64_t> bounds;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const auto next = std::ranges::upper_bound(entry, entries_.end(), entry->start, {}, &Entry::start);
    const bool is_open = std::none_of(entry, next, [](const Entry& alias) { return alias.sized; });
    const uint64_t end = next == entries_.end() ? entry->end : std::min(entry->end, next->start);
    if (is_open) bounds.push_back(entry->start);
    if (!is_open || !is_doubtful_label(end)) {
      bounds.push_back(end);
      if (bounds.size() > 2) std::ranges::copy(find_inner_labels(elf, bounds), std::back_inserter(inner));
      bounds.clear();
    }
    entry = next;
  }
  std::erase_if(entries_, [&](const Entry& entry) { return std::ranges::binary_search(inner, entry.start); });
}

// Whether there is a label at `address`, and nothing that says that a function begins there.
bool SymbolTable::is_doubtful_label(uint64_t address) const {
  const auto aliases = std::ranges::equal_range(entries_, address, {}, &Entry::start);
  return !aliases.empty() && std::ranges::all_of(aliases, &Entry::is_label) &&
         !unwind_table_.function_at(address);
}

void SymbolTable::add(const ElfFile& elf, SymbolList symbols) {
  for (const Elf64_Sym& symbol : symbols.all()) {
    const char* name = symbols.name_of(symbol);
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx >= SHN_LORESERVE || *name == '\0') continue;
    const Elf64_Shdr* section =
        symbol.st_shndx < elf.sections().size() ? &elf.sections()[symbol.st_shndx] : nullptr;
    const int type = ELF64_ST_TYPE(symbol.st_info);
    if (type == STT_OBJECT && (section == nullptr || (section->sh_flags & SHF_WRITE) != 0))
      variables_.add({symbol.st_value, symbol.st_value + symbol.st_size}, name);
    const bool is_mapping_symbol = name[0] == '$';  // Arm's assemblers mark where code and data begin
    const bool code_label = type == STT_NOTYPE && !is_mapping_symbol && section != nullptr &&
                            (section->sh_flags & SHF_EXECINSTR) != 0;
    if (type != STT_FUNC && type != STT_GNU_IFUNC && !code_label) continue;
    const bool sized = symbol.st_size != 0;
    const uint64_t end =
        sized || section == nullptr ? symbol.st_value + symbol.st_size : section->sh_addr + section->sh_size;
    const auto binding = static_cast<uint8_t>(ELF64_ST_BIND(symbol.st_info));
    entries_.push_back(
        {symbol.st_value, end, name, binding, sized, code_label && !sized && binding == STB_LOCAL});
  }
  names_.push_back(std::move(symbols.names));
}

const SymbolTable::Entry& SymbolTable::best_alias(uint64_t start, uint64_t address) const {
  const auto first = std::ranges::lower_bound(entries_, start, {}, &Entry::start);
  const auto last = std::ranges::upper_bound(entries_, start, {}, &Entry::start);
  return *std::ranges::min_element(first, last, {}, [&](const Entry& entry) {
    return std::tuple(address >= entry.end, !entry.sized, entry.is_label,
                      alias_rank(entry.name, entry.binding));
  });
}

std::optional<Symbol> SymbolTable::find(uint64_t address) const {
  const auto* covering = sized_.find(address);
  if (covering == nullptr) return find_unsized(address);
  const Entry& entry = best_alias(covering->range.start, address);
  return Symbol{entry.name, {entry.start, entry.end}};
}

std::optional<Symbol> SymbolTable::find_variable(uint64_t address) const {
  const auto* entry = variables_.find(address);
  return entry == nullptr ? std::nullopt : std::optional(Symbol{entry->value, entry->range});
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
