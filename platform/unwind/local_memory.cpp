#include "platform/unwind/local_memory.h"

#include <sys/auxv.h>

#include <algorithm>
#include <bit>
#include <span>

#include "platform/cpu/architecture.h"
#include "platform/elf/loaded_image.h"
#include "platform/signal_safe/syscall.h"
#include "platform/unwind/loaded_modules.h"

namespace gyre {
namespace {

using cpu::page_start;

uint64_t hash_word(uint64_t hash, uint64_t word) { return std::rotl((hash ^ word) * 0x9e3779b97f4a7c15, 29); }

uint64_t hash_bytes(uint64_t hash, const void* bytes, size_t size) {
  const auto* next = static_cast<const unsigned char*>(bytes);
  for (uint64_t word = 0; size >= sizeof word; size -= sizeof word, next += sizeof word) {
    std::memcpy(&word, next, sizeof word);
    hash = hash_word(hash, word);
  }
  for (; size > 0; --size) hash = hash_word(hash, *next++);
  return hash;
}

// The address of a module's ELF header. _dl_find_object reports an executable with gaps a segment at a time,
// so that header is found from the program headers.
uintptr_t header_of(const ModulePlace& place) {
  const link_map& library = *place.record;
  if (library.l_prev == nullptr && library.l_name[0] == '\0') {
    for (const Elf64_Phdr& segment :
         std::span(reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM))) {
      if (segment.p_type == PT_LOAD) return library.l_addr + segment.p_vaddr - segment.p_offset;
    }
  }
  // So it does the loader, which has gaps where pages may be larger than the kernel's.
  const uintptr_t loader = getauxval(AT_BASE);
  return loader != 0 && library.l_addr == loader ? loader : place.start;
}

bool is_elf_header(uintptr_t address) {
  return std::memcmp(reinterpret_cast<const void*>(address), ELFMAG, SELFMAG) == 0;
}

ModulePlace running_module_at(uintptr_t address) {
  return loaded_modules::is_current(address) ? loaded_modules::find(address) : ModulePlace{};
}

bool is_in_readable_segment(const LoadedImage& image, uintptr_t page) {
  return std::ranges::any_of(image.segments(), [&](const Elf64_Phdr& segment) {
    const uintptr_t start = image.bias() + segment.p_vaddr;
    return segment.p_type == PT_LOAD && (segment.p_flags & PF_R) != 0 && page >= page_start(start) &&
           page < start + segment.p_memsz;
  });
}

// Whether the loader has mapped `page` for reading. This stands in where a sandbox forbids sys::probe_page.
bool is_in_loaded_segment(uintptr_t page) {
  for (const uintptr_t address : {page + cpu::page_size() - 1, page}) {
    const ModulePlace place = running_module_at(address);
    if (place.record == nullptr) continue;
    const uintptr_t header = header_of(place);
    return is_elf_header(header) && is_in_readable_segment(LoadedImage(header), page);
  }
  return false;
}

}  // namespace

bool LocalStack::move_window(uintptr_t address) {
  if (address % sizeof(uintptr_t) != 0 || sys::probe_page(address) != 1) return false;
  set_window(page_start(address), page_start(address) + cpu::page_size());
  return true;
}

void LocalAddressSpace::forget_readable_pages() { std::ranges::fill(readable_pages_, 0); }

bool LocalAddressSpace::is_readable(uintptr_t page) {
  uintptr_t& remembered = readable_pages_[page / cpu::page_size() % std::size(readable_pages_)];
  if (page == 0) return false;
  if (remembered == page) return true;
  const int probed = sys::probe_page(page);
  if (probed == 0 || (probed < 0 && !is_in_loaded_segment(page))) return false;
  remembered = page;
  return true;
}

bool LocalAddressSpace::read(uintptr_t address, void* bytes, size_t size) {
  if (address + size < address) return false;
  for (uintptr_t page = page_start(address); page < address + size; page += cpu::page_size()) {
    if (!is_readable(page)) return false;
  }
  std::memcpy(bytes, reinterpret_cast<const void*>(address), size);
  return true;
}

// Identifies a module that has no build id, by hashing the first page of each read-only segment. The first of
// those pages holds the sizes of all segments and the place of the section headers.
uint64_t LocalAddressSpace::hash_of_contents(const LoadedModule& module) {
  uint64_t hash = 0;
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(module.start);  // the caller has just read it
  Elf64_Phdr segment;
  for (size_t i = 0; i < header.e_phnum &&
                     read(module.start + header.e_phoff + i * sizeof segment, &segment, sizeof segment);
       ++i) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
    const uintptr_t start = module.bias + segment.p_vaddr;
    const size_t size = std::min<size_t>(segment.p_filesz, page_start(start) + cpu::page_size() - start);
    if (is_readable(page_start(start))) hash = hash_bytes(hash, reinterpret_cast<const void*>(start), size);
  }
  return hash;
}

const char* LocalAddressSpace::describe_module_at(uintptr_t address, LoadedModule& module) {
  const ModulePlace place = running_module_at(address);
  if (place.record == nullptr || !describe_module(header_of(place), module)) return nullptr;
  const char* name = place.record->l_name;
  // The executable is never unloaded, so its contents need no hash.
  const uint64_t contents = module.build_id_size != 0 || name[0] == '\0'
                                ? hash_bytes(0, module.build_id.data(), module.build_id_size)
                                : hash_of_contents(module);
  module.fingerprint = hash_bytes(contents, name, std::strlen(name)) | 1;
  return name;
}

bool LocalAddressSpace::find_module(uintptr_t address, LoadedModule& module) {
  const char* name = describe_module_at(address, module);
  if (name == nullptr && loaded_modules::catch_up()) name = describe_module_at(address, module);
  if (name != nullptr) module.id = name_module_(module, name);
  return name != nullptr;
}

uint64_t LocalAddressSpace::identity_at(uintptr_t address) const {
  LoadedModule module;
  // Use a fresh object, since this one's list of readable pages belongs to the holder of the tables' lock.
  LocalAddressSpace(nullptr).describe_module_at(address, module);
  return module.identity();
}

}  // namespace gyre
