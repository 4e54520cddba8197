#include "platform/signal_safe/local_memory.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <bit>
#include <span>

#include "platform/signal_safe/loaded_image.h"
#include "platform/signal_safe/syscall.h"

namespace gyre {
namespace {

constexpr uintptr_t page_of(uintptr_t address) { return address & ~(cpu::kPageSize - 1); }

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

// The address of the ELF header. An executable with gaps is reported a segment at a time, so its
// header is found from its program headers.
uintptr_t header_of(const dl_find_object& object) {
  const link_map& library = *object.dlfo_link_map;
  if (library.l_name[0] == '\0') {
    for (const Elf64_Phdr& segment :
         std::span(reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM))) {
      if (segment.p_type == PT_LOAD) return library.l_addr + segment.p_vaddr - segment.p_offset;
    }
  }
  return reinterpret_cast<uintptr_t>(object.dlfo_map_start);
}

// For when a sandbox forbids probing: what the loader mapped for reading.
bool is_in_loaded_segment(uintptr_t page) {
  dl_find_object object;
  if (_dl_find_object(reinterpret_cast<void*>(page + cpu::kPageSize - 1), &object) != 0 &&
      _dl_find_object(reinterpret_cast<void*>(page), &object) != 0) {
    return false;
  }
  const LoadedImage image(header_of(object));
  return std::ranges::any_of(image.segments(), [&](const Elf64_Phdr& segment) {
    const uintptr_t start = image.bias() + segment.p_vaddr;
    return segment.p_type == PT_LOAD && (segment.p_flags & PF_R) != 0 && page >= page_of(start) &&
           page < start + segment.p_memsz;
  });
}

}  // namespace

bool LocalStack::move_window(uintptr_t address) {
  if (address % sizeof(uintptr_t) != 0 || sys::probe_page(address) != 1) return false;
  set_window(page_of(address), page_of(address) + cpu::kPageSize);
  return true;
}

void LocalAddressSpace::begin_turn() { std::ranges::fill(readable_pages_, 0); }

bool LocalAddressSpace::is_readable(uintptr_t page) {
  uintptr_t& remembered = readable_pages_[page / cpu::kPageSize % std::size(readable_pages_)];
  if (page == 0) return false;
  if (remembered == page) return true;
  const int probed = sys::probe_page(page);
  if (probed == 0 || (probed < 0 && !is_in_loaded_segment(page))) return false;
  remembered = page;
  return true;
}

bool LocalAddressSpace::read(uintptr_t address, void* bytes, size_t size) {
  if (address + size < address) return false;
  for (uintptr_t page = page_of(address); page < address + size; page += cpu::kPageSize) {
    if (!is_readable(page)) return false;
  }
  std::memcpy(bytes, reinterpret_cast<const void*>(address), size);
  return true;
}

// For a module with no build id: the first page of each segment that never changes. The first of these has
// the sizes of all the segments, and the place of the section headers.
uint64_t LocalAddressSpace::hash_of_contents(const LoadedModule& module) {
  uint64_t hash = 0;
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(module.start);  // which has just been read
  Elf64_Phdr segment;
  for (size_t i = 0; i < header.e_phnum &&
                     read(module.start + header.e_phoff + i * sizeof segment, &segment, sizeof segment);
       ++i) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
    const uintptr_t start = module.bias + segment.p_vaddr;
    const size_t size = std::min<size_t>(segment.p_filesz, page_of(start) + cpu::kPageSize - start);
    if (is_readable(page_of(start))) hash = hash_bytes(hash, reinterpret_cast<const void*>(start), size);
  }
  return hash;
}

const char* LocalAddressSpace::describe_module_at(uintptr_t address, LoadedModule& module) {
  dl_find_object object;
  if (_dl_find_object(reinterpret_cast<void*>(address), &object) != 0 || object.dlfo_link_map == nullptr ||
      !describe_module(header_of(object), module)) {
    return nullptr;
  }
  const char* name = object.dlfo_link_map->l_name;
  // The executable is never unloaded.
  const uint64_t contents = module.build_id_size != 0 || name[0] == '\0'
                                ? hash_bytes(0, module.build_id.data(), module.build_id_size)
                                : hash_of_contents(module);
  module.fingerprint = hash_bytes(contents, name, std::strlen(name)) | 1;
  return name;
}

bool LocalAddressSpace::find_module(uintptr_t address, LoadedModule& module) {
  const char* name = describe_module_at(address, module);
  if (name != nullptr) module.id = name_module_(module, name);
  return name != nullptr;
}

uint64_t LocalAddressSpace::identity_at(uintptr_t address) const {
  LoadedModule module;
  // The list of readable pages in this object belongs to the thread whose turn it is.
  LocalAddressSpace(nullptr).describe_module_at(address, module);
  return module.identity();
}

}  // namespace gyre
