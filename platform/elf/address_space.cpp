#include "platform/elf/address_space.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

namespace gyre {

bool AddressSpace::describe_module(uintptr_t header, LoadedModule& module) {
  Elf64_Ehdr elf;
  if (!read(header, elf) || std::memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0) return false;
  module = {.start = header};
  const auto for_each_segment = [&](uint32_t type, auto visit) {
    Elf64_Phdr segment;
    for (size_t i = 0; i < elf.e_phnum && read(header + elf.e_phoff + i * sizeof segment, segment); ++i) {
      if (segment.p_type == type) visit(segment);
    }
  };
  for_each_segment(PT_LOAD, [&](const Elf64_Phdr& segment) {
    if (module.end == 0) module.bias = header - (segment.p_vaddr - segment.p_offset);
    module.end = std::max(module.end, module.bias + segment.p_vaddr + segment.p_memsz);
  });
  for_each_segment(PT_GNU_EH_FRAME,
                   [&](const Elf64_Phdr& table) { module.unwind_table = module.bias + table.p_vaddr; });
  for_each_segment(PT_NOTE, [&](const Elf64_Phdr& notes) {
    find_build_id(module.bias + notes.p_vaddr, notes.p_memsz, notes.p_align == 8 ? 8 : 4, module);
  });
  return module.end > module.start;
}

void AddressSpace::find_build_id(uintptr_t notes, size_t size, size_t alignment, LoadedModule& module) {
  const auto align = [&](uintptr_t address) { return (address + alignment - 1) & ~(alignment - 1); };
  struct {
    Elf64_Nhdr header;
    char owner[4];
  } note{};
  for (uintptr_t next = notes; next + sizeof note <= notes + size && read(next, note);) {
    const uintptr_t contents = align(next + sizeof note.header + note.header.n_namesz);
    const size_t length = note.header.n_descsz;
    if (note.header.n_type == NT_GNU_BUILD_ID && std::memcmp(note.owner, "GNU", 4) == 0 &&
        length <= module.build_id.size() && read(contents, module.build_id.data(), length)) {
      module.build_id_size = length;
    }
    next = align(contents + length);
  }
}

}  // namespace gyre
