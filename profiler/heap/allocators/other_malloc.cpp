#include "profiler/heap/allocators/other_malloc.h"

namespace gyre::heap {
namespace {

constexpr std::string_view kAllocatorPrefixes[] = {"je_", "_rjem_", "_mi_", "_ZN8tcmalloc"};
constexpr std::string_view kEntryPoints[] = {"malloc", "je_malloc", "tc_malloc", "mi_malloc"};
constexpr size_t kFewestAllocatorFunctions = 20;
// An allocator's files are linked in a row, and its static functions lie between the others.
constexpr uint64_t kLargestGapInAllocator = 16 << 10;

std::vector<AddressRange> linked_allocator_code(const Module& program) {
  if (program.file() == nullptr) return {};
  const symbols::SymbolList table = program.file()->read_symbols(".symtab");
  std::vector<AddressRange> functions;
  for (const Elf64_Sym& symbol : table.all()) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
    const std::string_view name = table.name_of(symbol);
    if (std::ranges::any_of(kAllocatorPrefixes,
                            [&](std::string_view each) { return name.starts_with(each); }))
      functions.push_back(
          {program.bias() + symbol.st_value, program.bias() + symbol.st_value + symbol.st_size});
  }
  if (functions.size() < kFewestAllocatorFunctions) return {};
  std::ranges::sort(functions, {}, &AddressRange::start);
  std::vector<AddressRange> code;
  for (const AddressRange& function : functions) {
    if (code.empty() || function.start > code.back().end + kLargestGapInAllocator) code.push_back(function);
    code.back().end = std::max(code.back().end, function.end);
  }
  return code;
}

}  // namespace

OtherMalloc find_other_malloc(const Modules& modules, const std::optional<glibc::Allocator>& glibc) {
  OtherMalloc found;
  for (const auto& module : modules.all()) {
    const bool is_glibc = glibc && module->range().start == glibc->module.start;
    if (module->is_c_library() || module->is_gyre()) continue;
    const bool has_malloc = !is_glibc && std::ranges::any_of(kEntryPoints, [&](std::string_view each) {
      return module->exports_function(each);
    });
    std::vector<AddressRange> code;
    if (module->is_program()) {
      code = linked_allocator_code(*module);
    } else if (has_malloc && module->name().find("malloc") != std::string::npos) {
      code = {module->range()};
    }
    if (found.module == nullptr && (has_malloc || !code.empty())) found.module = module.get();
    found.code.insert(found.code.end(), code.begin(), code.end());
  }
  return found;
}

}  // namespace gyre::heap
