#include "platform/signal_safe/local_memory.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <span>

#include "platform/signal_safe/loaded_image.h"
#include "platform/signal_safe/syscall.h"

namespace gyre {
namespace {

constexpr uintptr_t page_of(uintptr_t address) { return address & ~(cpu::kPageSize - 1); }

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

bool LocalAddressSpace::find_module(uintptr_t address, LoadedModule& module) {
  dl_find_object object;
  if (_dl_find_object(reinterpret_cast<void*>(address), &object) != 0 || object.dlfo_link_map == nullptr ||
      !describe_module(header_of(object), module)) {
    return false;
  }
  module.id = name_module_(module, object.dlfo_link_map->l_name);
  return true;
}

}  // namespace gyre
