#include "profiler/collector/sources/own_allocator.h"

#include <absl/container/flat_hash_map.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "profiler/symbols/elf/elf_file.h"

namespace gyre::collector {
namespace {

constexpr std::string_view kFunctions[] = {"malloc",    "je_malloc", "_rjem_malloc",
                                           "tc_malloc", "mi_malloc", "mi_malloc_aligned"};

std::optional<std::string_view> search(const symbols::ElfFile& elf) {
  const symbols::SymbolList symbols = elf.read_symbols(".symtab");
  for (const Elf64_Sym& symbol : symbols.all()) {
    if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
    const auto* found = std::ranges::find(kFunctions, std::string_view(symbols.name_of(symbol)));
    if (found != std::end(kFunctions)) return *found;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string_view> own_allocator_of(const UniqueFd& executable) {
  // A server forks, and a build runs one compiler, many times.
  constexpr size_t kMostRemembered = 1000;
  static absl::flat_hash_map<std::tuple<dev_t, ino_t, time_t, long>, std::optional<std::string_view>> known;
  struct stat status {};
  if (fstat(executable.get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  if (known.size() > kMostRemembered) known.clear();
  const auto [entry, is_new] =
      known.try_emplace({status.st_dev, status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec});
  if (is_new) {
    if (const auto elf = symbols::ElfFile::open(UniqueFd(fcntl(executable.get(), F_DUPFD_CLOEXEC, 0))))
      entry->second = search(*elf);
  }
  return entry->second;
}

}  // namespace gyre::collector
