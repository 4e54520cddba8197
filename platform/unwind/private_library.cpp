#include "platform/unwind/private_library.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "platform/cpu/architecture.h"
#include "platform/cpu/relocations.h"
#include "platform/signal_safe/syscall.h"

namespace gyre {
namespace {

bool map_segment(char* base, const Elf64_Phdr& segment, int fd) {
  const bool writable = (segment.p_flags & PF_W) != 0;
  const int protection =
      PROT_READ | (writable ? PROT_WRITE : 0) | ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  const uintptr_t start = cpu::page_start(segment.p_vaddr);
  const uintptr_t end = segment.p_vaddr + segment.p_filesz;
  if (sys::map(base + start, end - start, protection, MAP_PRIVATE | MAP_FIXED, fd,
               cpu::page_start(segment.p_offset)) == nullptr) {
    return false;
  }
  if (writable) std::memset(base + end, 0, cpu::page_start(end + cpu::page_size() - 1) - end);
  return true;
}

// The pages that no segment covers stay zeroed memory, which is what .bss needs.
char* map_segments(std::span<const Elf64_Phdr> segments, int fd) {
  size_t size = 0;
  for (const Elf64_Phdr& segment : segments) size = std::max(size, segment.p_vaddr + segment.p_memsz);
  char* base = sys::map(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  if (base == nullptr) return nullptr;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && !map_segment(base, segment, fd)) {
      sys::call(SYS_munmap, base, size);
      return nullptr;
    }
  }
  return base;
}

void relocate(const LoadedImage& image, const Elf64_Rela& relocation, BindImport bind) {
  auto& slot = *reinterpret_cast<uintptr_t*>(image.bias() + relocation.r_offset);
  if (cpu::is_relative(relocation)) {
    slot = image.bias() + relocation.r_addend;
  } else if (cpu::holds_symbol_address(relocation)) {
    const Elf64_Sym& symbol = image.symbol(relocation);
    const bool weak = ELF64_ST_BIND(symbol.st_info) == STB_WEAK;
    slot = symbol.st_shndx != SHN_UNDEF ? image.bias() + symbol.st_value
                                        : reinterpret_cast<uintptr_t>(bind(image.name(symbol), weak));
    slot += relocation.r_addend;
  }
}

// Applies DT_RELR relocations. An even word is a slot's offset, and an odd one is a bitmap of the next 63
// slots.
void relocate_packed(const LoadedImage& image) {
  uintptr_t next = 0;
  const auto adjust = [&](uintptr_t offset) {
    *reinterpret_cast<uintptr_t*>(image.bias() + offset) += image.bias();
  };
  for (const uint64_t word : image.packed_relocations()) {
    if ((word & 1) == 0) {
      adjust(word);
      next = word + 8;
      continue;
    }
    for (int bit = 1; bit < 64; ++bit, next += 8) {
      if ((word >> bit & 1) != 0) adjust(next);
    }
  }
}

}  // namespace

std::optional<LoadedImage> load_private_library(const char* path, BindImport bind) {
  struct {
    Elf64_Ehdr elf;
    Elf64_Phdr segments[16];
  } head{};
  const sys::Descriptor file(sys::call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC));
  if (!file || sys::call(SYS_pread64, file.get(), &head, sizeof head, 0) != sizeof head) return std::nullopt;
  if (std::memcmp(head.elf.e_ident, ELFMAG, SELFMAG) != 0 || head.elf.e_machine != cpu::kElfMachine ||
      head.elf.e_phoff != sizeof head.elf || head.elf.e_phnum > std::size(head.segments)) {
    return std::nullopt;
  }
  char* base = map_segments({head.segments, head.elf.e_phnum}, file.get());
  if (base == nullptr) return std::nullopt;

  const LoadedImage image(reinterpret_cast<uintptr_t>(base));
  relocate_packed(image);
  for (const Elf64_Rela& relocation : image.data_relocations()) relocate(image, relocation, bind);
  for (const Elf64_Rela& relocation : image.call_relocations()) relocate(image, relocation, bind);
  return image;
}

}  // namespace gyre
