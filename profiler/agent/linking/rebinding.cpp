#include "profiler/agent/linking/rebinding.h"

#include <linux/futex.h>
#include <sys/mman.h>

#include <algorithm>
#include <bitset>
#include <cstring>
#include <utility>

#include "platform/cpu/relocations.h"
#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/syscall.h"
#include "profiler/agent/linking/module_walk.h"

namespace gyre::agent {
namespace {

const link_map* module_at(const void* address) { return loaded_modules::find(address).record; }

// Calls `visit(image, is_executable)` for each module, except this library and any that another thread is
// still loading.
template <class Visit>
void visit_other_modules(Visit visit) {
  visit_modules([&](const LoadedImage& image) {
    const link_map* module = module_at(image.dynamic_section());
    return module != nullptr && module != own_module().record && visit(image, module->l_prev == nullptr);
  });
}

// The protection that the loader gave to the page of `address`, going by the program headers.
int protection_at(const LoadedImage& image, uintptr_t address) {
  int protection = PROT_NONE;
  for (const Elf64_Phdr& segment : image.segments()) {
    const uintptr_t start = image.bias() + segment.p_vaddr;
    const uintptr_t end = start + segment.p_memsz;
    if (segment.p_type == PT_GNU_RELRO && address >= cpu::page_start(start) && address < cpu::page_start(end))
      return PROT_READ;
    if (segment.p_type == PT_LOAD && address >= start && address < end) {
      protection = PROT_READ | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                   ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
    }
  }
  return protection;
}

// Writes words in a module, read-only pages included. Each mprotect interrupts all running threads of the
// process, so a whole range of pages is made writable at once, and stays so until a word outside it is
// written.
class ModuleWriter {
 public:
  explicit ModuleWriter(const LoadedImage& image) : image_(image) {}
  ModuleWriter(const ModuleWriter&) = delete;
  ModuleWriter& operator=(const ModuleWriter&) = delete;
  ~ModuleWriter() { close(); }

  void replace(uintptr_t address, uint64_t expected, uint64_t wanted) {
    if ((address < start_ || address >= end_) && !is_writable(address) && !open_around(address)) return;
    __atomic_compare_exchange_n(reinterpret_cast<uint64_t*>(address), &expected, wanted, false,
                                __ATOMIC_RELEASE, __ATOMIC_RELAXED);
  }

 private:
  static constexpr uintptr_t kReach = 32 * cpu::kMinPageSize;

  // The program may have changed the page's protection. So this asks the kernel to add 0 to the word
  // atomically, which fails with EFAULT if the page is read-only.
  bool is_writable(uintptr_t address) const {
    int unused = 0;
    const long result = sys::call(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, address,
                                  FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 1));
    return result >= 0 || (result != -EFAULT && (protection_at(image_, address) & PROT_WRITE) != 0);
  }

  bool open_around(uintptr_t address) {
    close();
    const int loaded = protection_at(image_, address);
    const auto is_alike = [&](uintptr_t page) {
      return protection_at(image_, page) == loaded && !is_writable(page);
    };
    uintptr_t start = cpu::page_start(address);
    uintptr_t end = start + cpu::page_size();
    // Only read-only data is opened a range at a time. Among writable data the program may have guard pages,
    // which must keep their protection, and code should be writable as little as possible.
    if (loaded == PROT_READ) {
      while (address - start < kReach && is_alike(start - cpu::page_size())) start -= cpu::page_size();
      while (end - address < kReach && is_alike(end)) end += cpu::page_size();
    }
    if (sys::call(SYS_mprotect, start, end - start, loaded | PROT_WRITE) != 0) return false;
    start_ = start;
    end_ = end;
    protection_ = loaded & ~PROT_WRITE;
    return true;
  }

  void close() {
    if (start_ != end_) sys::call(SYS_mprotect, start_, end_ - start_, protection_);
    start_ = end_ = 0;
  }

  const LoadedImage& image_;
  uintptr_t start_ = 0;
  uintptr_t end_ = 0;
  int protection_ = PROT_NONE;
};

// Points the original's entry in its module's symbol table at the replacement.
void redefine(const LoadedImage& image, const Rebinding& rebinding, ModuleWriter& writer) {
  const uint64_t original = sys::to_word(rebinding.original) - image.bias();
  for (const Elf64_Sym& symbol : image.symbols_hashed_like(rebinding.name)) {
    if (symbol.st_value == original && std::strcmp(image.name(symbol), rebinding.name) == 0) {
      writer.replace(sys::to_word(&symbol.st_value), original,
                     sys::to_word(rebinding.replacement) - image.bias());
    }
  }
}

// Finds the slots that hold one of the originals. A large program has some 100,000 slots, and waits while
// they are checked, so a bit filter rejects most of them quickly.
class Originals {
 public:
  explicit Originals(std::span<const Rebinding> rebindings) : rebindings_(rebindings) {
    for (const Rebinding& rebinding : rebindings) filter_[hash(sys::to_word(rebinding.original))] = true;
  }

  void rebind_slots(const LoadedImage& image, std::span<const Elf64_Rela> relocations) const {
    ModuleWriter writer(image);
    for (const Elf64_Rela& relocation : relocations) {
      const uintptr_t slot = image.bias() + relocation.r_offset;
      if (!cpu::holds_symbol_address(relocation) || slot % sizeof slot != 0) continue;
      const uint64_t bound = __atomic_load_n(reinterpret_cast<uint64_t*>(slot), __ATOMIC_RELAXED);
      if (bound == 0 || !filter_[hash(bound)]) continue;
      for (const Rebinding& rebinding : rebindings_) {
        if (bound == sys::to_word(rebinding.original) &&
            std::strcmp(image.name(image.symbol(relocation)), rebinding.name) == 0) {
          writer.replace(slot, bound, sys::to_word(rebinding.replacement));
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

void redefine_all(std::span<const Rebinding> rebindings) {
  visit_other_modules([&](const LoadedImage& image, bool /*is_executable*/) {
    const link_map* module = module_at(image.dynamic_section());
    ModuleWriter writer(image);
    for (const Rebinding& rebinding : rebindings) {
      if (module_at(rebinding.original) == module) redefine(image, rebinding, writer);
    }
    return false;
  });
}

// Rebinds a module's slots, skipping the first `done` relocations. Returns false if the deadline has stopped
// it.
bool rebind_module(const LoadedImage& image, const Originals& originals, int64_t deadline, size_t& done) {
  constexpr size_t kBetweenLooksAtClock = 4096;
  size_t before = 0;
  for (const auto table :
       {image.data_relocations().subspan(image.leading_relative_count()), image.call_relocations()}) {
    while (done < before + table.size()) {
      const auto rest = table.subspan(done - before);
      const auto part = rest.first(std::min(rest.size(), kBetweenLooksAtClock));
      originals.rebind_slots(image, part);
      done += part.size();
      if (deadline != INT64_MAX && clock::thread_cpu_time() > deadline) return false;
    }
    before += table.size();
  }
  return true;
}

uint64_t count_unloaded_modules() {
  uint64_t count = 0;
  const auto on_module = [](dl_phdr_info* info, size_t, void* result) {
    *static_cast<uint64_t*>(result) = info->dlpi_subs;
    return 1;
  };
  dl_iterate_phdr(on_module, &count);
  return count;
}

}  // namespace

bool is_behind_libc() {
  const link_map* libc = libc_module().record;
  const link_map* own = own_module().record;
  if (libc == nullptr || own == nullptr) return false;
  // The modules that precede libc were all loaded at start-up, and cannot be unloaded, so walking them needs
  // no lock.
  while (libc != nullptr && libc != own) libc = libc->l_prev;
  return libc == nullptr;
}

void* find_next_definition(const char* name) {
  if (is_behind_libc()) return find_definition(name);
  void* found = nullptr;
  visit_modules_up_to_libc([&](const LoadedImage& image) { return (found = image.find(name)) != nullptr; });
  if (found != nullptr) return found;
  // Before glibc 2.34 it may be in libpthread, libdl or librt, which can come later. Another copy of this
  // library that comes later would forward to this one.
  bool is_past_libc = false;
  visit_other_modules([&](const LoadedImage& image, bool /*is_executable*/) {
    if (is_past_libc && image.find("gyre_arrive") == nullptr) found = image.find(name);
    is_past_libc |= module_at(image.dynamic_section()) == libc_module().record;
    return found != nullptr;
  });
  return found;
}

void* find_definition(const char* name) {
  void* found = nullptr;
  visit_other_modules([&](const LoadedImage& image, bool is_executable) {
    return !is_executable && (found = image.find(name)) != nullptr;
  });
  return found;
}

void rebind(std::span<const Rebinding> rebindings) {
  RebindingProgress progress;
  rebind_until(INT64_MAX, rebindings, progress);
}

bool rebind_until(int64_t deadline, std::span<const Rebinding> rebindings, RebindingProgress& progress) {
  // The symbol tables are changed first, so that a slot which is still unbound when it is checked will later
  // be bound to the replacement.
  if (!std::exchange(progress.has_redefined, true)) redefine_all(rebindings);
  // A module that was unloaded since the last call may have been among those done, which shifts the later
  // ones down. So the count steps back by one for each.
  const uint64_t unloaded = count_unloaded_modules();
  progress.modules_done -= std::min(progress.modules_done, unloaded - progress.modules_unloaded);
  progress.modules_unloaded = unloaded;

  const Originals originals(rebindings);
  bool is_done = true;
  size_t index = 0;
  visit_other_modules([&](const LoadedImage& image, bool /*is_executable*/) {
    if (index++ < progress.modules_done) return false;
    if (std::exchange(progress.module, image.dynamic_section()) != image.dynamic_section())
      progress.relocations_done = 0;
    is_done = rebind_module(image, originals, deadline, progress.relocations_done);
    if (is_done) progress.modules_done = index;
    return !is_done;
  });
  return is_done;
}

void rebind_calls(std::span<const Rebinding> rebindings) {
  const link_map* libc = libc_module().record;
  visit_other_modules([&](const LoadedImage& image, bool /*is_executable*/) {
    if (module_at(image.dynamic_section()) == libc) return true;
    ModuleWriter writer(image);
    for (const Elf64_Rela& relocation : image.call_relocations()) {
      if (!cpu::holds_symbol_address(relocation)) continue;
      const uintptr_t slot = image.bias() + relocation.r_offset;
      const uint64_t bound = *reinterpret_cast<const uint64_t*>(slot);
      const bool is_lazy = (protection_at(image, bound) & PROT_EXEC) != 0;
      for (const auto& [name, original, replacement] : rebindings) {
        if ((is_lazy || bound == sys::to_word(original)) &&
            std::strcmp(image.name(image.symbol(relocation)), name) == 0)
          writer.replace(slot, bound, sys::to_word(replacement));
      }
    }
    return false;
  });
}

void bind_within_module(const void* address, const char* name, void* definition) {
  visit_other_modules([&](const LoadedImage& image, bool /*is_executable*/) {
    if (module_at(image.dynamic_section()) != module_at(address)) return false;
    ModuleWriter writer(image);
    for (const auto relocations : {image.data_relocations(), image.call_relocations()}) {
      for (const Elf64_Rela& relocation : relocations) {
        if (!cpu::holds_symbol_address(relocation) ||
            std::strcmp(image.name(image.symbol(relocation)), name) != 0)
          continue;
        const uintptr_t slot = image.bias() + relocation.r_offset;
        writer.replace(slot, *reinterpret_cast<uint64_t*>(slot), sys::to_word(definition));
      }
    }
    return true;
  });
}

}  // namespace gyre::agent
