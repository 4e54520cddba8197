#include "profiler/heap/memory/vtables.h"

#include "profiler/symbols/elf/demangle.h"

// In the Itanium C++ ABI an object points past two words of its vtable: its offset in the whole object, and
// the type information. That is an object with a vtable too, whose second word points to the mangled name.
namespace gyre::heap {
namespace {

constexpr size_t kLongestName = 16 << 10;

// Empty unless `symbol` is that of a vtable.
std::string class_in_symbol(const std::string& symbol) {
  constexpr std::string_view kPrefix = "vtable for ";
  const std::string text = symbols::demangle(symbol);
  return text.starts_with(kPrefix) ? text.substr(kPrefix.size()) : "";
}

}  // namespace

std::string Vtables::class_of(const Block& block) {
  if (block.size < kWord) return "";
  const uint64_t first = memory_.word(block.address);
  if (const std::string& name = class_of_vtable(first); !name.empty()) return name;

  // new[] puts the count first. The second element begins where the count and the size say, roughly.
  const uint64_t vtable = memory_.word(block.address + kWord);
  if (first < 2 || first >= block.size / kWord) return "";
  const std::string& element = class_of_vtable(vtable);
  if (element.empty()) return "";
  for (uint64_t stride = (block.size - kWord) / first / kWord * kWord; stride > 0; stride -= kWord) {
    const uint64_t elements = block.address + kWord;
    if (memory_.word(elements + stride) == vtable &&
        memory_.word(elements + (first - 1) * stride) == vtable) {
      return element + "[]";
    }
    if (block.size - first * stride > kPage) break;
  }
  return "";
}

const std::string& Vtables::class_of_vtable(uint64_t vtable) {
  const bool possible = may_be_vtable(vtable);
  const auto [entry, added] = classes_.try_emplace(possible ? vtable : 0);
  if (added && possible && word(vtable - 2 * kWord) == 0) {
    entry->second = word(vtable - kWord) != 0 ? from_type_info(vtable) : from_symbol(vtable);
  }
  return entry->second;
}

std::string Vtables::from_type_info(uint64_t vtable) const {
  const std::string kind = mangled_name(word(word(vtable - kWord)));
  if (!kind.starts_with("N10__cxxabiv1") || !kind.ends_with("class_type_infoE")) return from_symbol(vtable);
  const std::string name = mangled_name(vtable);
  return class_in_symbol("_ZTV" + name.substr(name.starts_with('*') ? 1 : 0));  // a star marks a local class
}

std::string Vtables::from_symbol(uint64_t vtable) const {
  const auto variable = modules_.find(vtable)->variable_at(vtable);
  if (!variable || !variable->symbol.starts_with("_ZTV") || vtable == variable->range.start) return "";
  return class_in_symbol(std::string(variable->symbol.substr(0, variable->symbol.find_first_of("@."))));
}

std::string Vtables::mangled_name(uint64_t vtable) const {
  const uint64_t address = word(word(vtable - kWord) + kWord);
  const Module* module = modules_.find(address);
  if (module == nullptr) return "";
  std::string name(kLongestName, 0);
  if (memory_.has(address)) {  // copied into the program by a relocation
    for (size_t i = 0; i < name.size() && (i == 0 || name[i - 1] != 0); ++i) {
      name[i] = static_cast<char>(memory_.word(address + i) >> (address + i) % kWord * 8);
    }
  } else {
    module->read_constant(address, name);
  }
  return name.substr(0, name.find('\0'));
}

uint64_t Vtables::word(uint64_t address) const {
  const Module* module = modules_.find(address);
  if (module == nullptr) return 0;
  uint64_t value = memory_.word(address);
  if (!memory_.has(address)) module->read_constant(address, {reinterpret_cast<char*>(&value), sizeof value});
  return value;
}

}  // namespace gyre::heap
