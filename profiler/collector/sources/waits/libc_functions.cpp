#include "profiler/collector/sources/waits/libc_functions.h"

#include "profiler/symbols/elf/dynamic_symbols.h"

namespace gyre::collector {
namespace {

using Role = LibcFunctions::Role;

Role role_of(std::string_view name) {
  if (name == "syscall") return Role::kSystemCall;
  if (name == "__lll_lock_wait_private") return Role::kInternalLock;
  if (name == "pthread_barrier_wait") return Role::kBarrier;
  if (name.starts_with("pthread_cond_") && name.ends_with("wait")) return Role::kCondition;
  if (!name.ends_with("lock") || name.ends_with("unlock")) return Role::kOther;
  if (name.starts_with("pthread_rwlock_")) return Role::kReadWriteLock;
  return name.starts_with("pthread_mutex_") ? Role::kMutex : Role::kOther;
}

}  // namespace

LibcFunctions::LibcFunctions(const Module& module) {
  const symbols::ElfFile* elf = module.elf();
  if (elf == nullptr) return;
  // A static program has glibc's functions among its own.
  const symbols::SymbolList list =
      module.identity().is_program ? elf->read_symbols(".symtab") : symbols::DynamicSymbols(*elf).all();
  for (const Elf64_Sym& symbol : list.all()) {
    if (symbol.st_shndx == SHN_UNDEF) continue;
    const std::string_view name = list.name_of(symbol);
    const uint64_t offset = symbol.st_value - elf->first_address();
    if (const Role role = role_of(name); role != kOther) roles_.add({offset, offset + symbol.st_size}, role);
    has_glibc_ |= name == "__lll_lock_wait_private";
    // Three words: the field's size in bits, its count of elements, and its offset.
    if (name == "_thread_db_pthread_tid")
      tid_offset_ = symbols::load<uint32_t>(elf->read_address(symbol.st_value + 8, 4).view());
  }
  roles_.sort();
}

Role LibcFunctions::role_at(uint64_t offset) const {
  const auto* entry = roles_.find(offset);
  return entry == nullptr ? kOther : entry->value;
}

}  // namespace gyre::collector
