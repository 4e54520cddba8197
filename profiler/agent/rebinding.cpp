#include "profiler/agent/rebinding.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <sys/mman.h>

#include <bitset>
#include <cstring>

#include "platform/signal_safe/loaded_image.h"
#include "platform/signal_safe/syscall.h"
#include "platform/x86_64/relocations.h"

namespace gyre::agent {
namespace {

constexpr uintptr_t page_of(uintptr_t address) { return address & ~(cpu::kPageSize - 1); }

// Null until the loader has relocated the module.
const link_map* module_at(const void* address) {
  dl_find_object found;
  return _dl_find_object(const_cast<void*>(address), &found) == 0 ? found.dlfo_link_map : nullptr;
}

const link_map* own_module() { return module_at(reinterpret_cast<void*>(&own_module)); }

// Calls `visit(image, is_executable)` in the loader's order until it returns true. Leaves out this library,
// and a module that another thread is still loading. No two threads are in here at once.
template <class Visit>
void visit_other_modules(Visit visit) {
  const auto on_module = [](dl_phdr_info* info, size_t, void* visitor) -> int {
    const LoadedImage image(info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum});
    const link_map* module = module_at(image.dynamic_section());
    return module != nullptr && module != own_module() &&
           (*static_cast<Visit*>(visitor))(image, module->l_prev == nullptr);
  };
  dl_iterate_phdr(on_module, &visit);
}

// As the loader left it.
int protection_at(const LoadedImage& image, uintptr_t address) {
  int protection = PROT_NONE;
  for (const Elf64_Phdr& segment : image.segments()) {
    const uintptr_t start = image.bias() + segment.p_vaddr;
    const uintptr_t end = start + segment.p_memsz;
    if (segment.p_type == PT_GNU_RELRO && address >= page_of(start) && address < page_of(end))
      return PROT_READ;
    if (segment.p_type == PT_LOAD && address >= start && address < end) {
      protection = PROT_READ | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                   ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
    }
  }
  return protection;
}

void replace_word(const LoadedImage& image, uintptr_t address, uint64_t expected, uint64_t wanted) {
  const int protection = protection_at(image, address);
  if (sys::call(SYS_mprotect, page_of(address), cpu::kPageSize, protection | PROT_WRITE) != 0) return;
  __atomic_compare_exchange_n(reinterpret_cast<uint64_t*>(address), &expected, wanted, false,
                              __ATOMIC_RELEASE, __ATOMIC_RELAXED);
  if ((protection & PROT_WRITE) == 0) sys::call(SYS_mprotect, page_of(address), cpu::kPageSize, protection);
}

void redefine(const LoadedImage& image, const Rebinding& rebinding) {
  const uint64_t original = sys::to_word(rebinding.original) - image.bias();
  for (const Elf64_Sym& symbol : image.symbols_hashed_like(rebinding.name)) {
    if (symbol.st_value == original && std::strcmp(image.name(symbol), rebinding.name) == 0) {
      replace_word(image, sys::to_word(&symbol.st_value), original,
                   sys::to_word(rebinding.replacement) - image.bias());
    }
  }
}

// A large program has some 100,000 slots, and it waits while they are looked at.
class Originals {
 public:
  explicit Originals(std::span<const Rebinding> rebindings) : rebindings_(rebindings) {
    for (const Rebinding& rebinding : rebindings) filter_[hash(sys::to_word(rebinding.original))] = true;
  }

  void rebind_slots(const LoadedImage& image, std::span<const Elf64_Rela> relocations) const {
    for (const Elf64_Rela& relocation : relocations) {
      const uintptr_t slot = image.bias() + relocation.r_offset;
      if (!cpu::holds_symbol_address(relocation) || slot % sizeof slot != 0) continue;
      const uint64_t bound = __atomic_load_n(reinterpret_cast<uint64_t*>(slot), __ATOMIC_RELAXED);
      if (bound == 0 || !filter_[hash(bound)]) continue;
      for (const Rebinding& rebinding : rebindings_) {
        if (bound == sys::to_word(rebinding.original) &&
            std::strcmp(image.name(image.symbol(relocation)), rebinding.name) == 0) {
          replace_word(image, slot, bound, sys::to_word(rebinding.replacement));
        }
      }
    }
  }

 private:
  static constexpr size_t kBits = 4096;
  static size_t hash(uint64_t address) { return address / 16 % kBits; }

  std::span<const Rebinding> rebindings_;
  std::bitset<kBits> filter_;
};

}  // namespace

bool is_behind_libc() {
  const link_map* libc = module_at(gnu_get_libc_version());
  const link_map* own = own_module();
  if (libc == nullptr || own == nullptr) return false;
  // From libc backwards are only the modules of the start, which no thread can unload.
  while (libc != nullptr && libc != own) libc = libc->l_prev;
  return libc == nullptr;
}

void* find_next_definition(const char* name) {
  if (!is_behind_libc()) return dlsym(RTLD_NEXT, name);
  void* found = nullptr;
  visit_other_modules([&](const LoadedImage& image, bool is_executable) {
    return !is_executable && (found = image.find(name)) != nullptr;
  });
  return found;
}

void rebind(std::span<const Rebinding> rebindings) {
  // The definitions come first, so that a slot which the second pass finds unbound will be bound right.
  visit_other_modules([&](const LoadedImage& image, bool /*is_executable*/) {
    const link_map* module = module_at(image.dynamic_section());
    for (const Rebinding& rebinding : rebindings) {
      if (module_at(rebinding.original) == module) redefine(image, rebinding);
    }
    return false;
  });
  const Originals originals(rebindings);
  visit_other_modules([&](const LoadedImage& image, bool /*is_executable*/) {
    originals.rebind_slots(image, image.data_relocations().subspan(image.leading_relative_count()));
    originals.rebind_slots(image, image.call_relocations());
    return false;
  });
}

void bind_within_own_module(const char* name, void* definition) {
  visit_other_modules([&](const LoadedImage& image, bool /*is_executable*/) {
    if (module_at(image.dynamic_section()) != module_at(definition)) return false;
    for (const auto relocations : {image.data_relocations(), image.call_relocations()}) {
      for (const Elf64_Rela& relocation : relocations) {
        if (!cpu::holds_symbol_address(relocation) ||
            std::strcmp(image.name(image.symbol(relocation)), name) != 0)
          continue;
        const uintptr_t slot = image.bias() + relocation.r_offset;
        replace_word(image, slot, *reinterpret_cast<uint64_t*>(slot), sys::to_word(definition));
      }
    }
    return true;
  });
}

}  // namespace gyre::agent
