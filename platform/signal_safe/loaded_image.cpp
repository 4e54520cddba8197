#include "platform/signal_safe/loaded_image.h"

#include <algorithm>
#include <cstring>

namespace gyre {
namespace {

std::span<const Elf64_Phdr> segments_of(uintptr_t header) {
  const auto& elf = *reinterpret_cast<const Elf64_Ehdr*>(header);
  return {reinterpret_cast<const Elf64_Phdr*>(header + elf.e_phoff), elf.e_phnum};
}

uintptr_t bias_of(uintptr_t header) {
  for (const Elf64_Phdr& segment : segments_of(header)) {
    if (segment.p_type == PT_LOAD) return header - (segment.p_vaddr - segment.p_offset);
  }
  return header;
}

}  // namespace

LoadedImage::LoadedImage(uintptr_t header) : LoadedImage(bias_of(header), segments_of(header)) {}

LoadedImage::LoadedImage(uintptr_t bias, std::span<const Elf64_Phdr> segments)
    : bias_(bias), segments_(segments) {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_DYNAMIC) dynamic_ = reinterpret_cast<const Elf64_Dyn*>(bias + segment.p_vaddr);
  }
  symbols_ = reinterpret_cast<const Elf64_Sym*>(address(DT_SYMTAB));
  strings_ = reinterpret_cast<const char*>(address(DT_STRTAB));
}

uint64_t LoadedImage::value(int64_t tag) const {
  for (const Elf64_Dyn* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

uintptr_t LoadedImage::address(int64_t tag) const {
  // The loader adds the bias in place, in the images that it loads and can write.
  const uintptr_t stored = value(tag);
  return stored != 0 && stored < bias_ ? stored + bias_ : stored;
}

uint32_t LoadedImage::symbol_count() const {
  if (const auto* hash = reinterpret_cast<const uint32_t*>(address(DT_HASH))) return hash[1];
  const auto* hash = reinterpret_cast<const uint32_t*>(address(DT_GNU_HASH));
  if (hash == nullptr) return 0;
  // The last symbol ends the chain of the bucket that starts last.
  const uint32_t first_hashed = hash[1];
  const uint32_t* buckets = hash + 4 + 2 * hash[2];
  const uint32_t* chains = buckets + hash[0];
  uint32_t last = *std::max_element(buckets, chains);
  if (last < first_hashed) return first_hashed;
  while ((chains[last - first_hashed] & 1) == 0) ++last;
  return last + 1;
}

void* LoadedImage::find(const char* wanted) const {
  for (const Elf64_Sym& symbol : std::span(symbols_, symbol_count())) {
    if (symbol.st_shndx != SHN_UNDEF && std::strcmp(name(symbol), wanted) == 0) {
      return reinterpret_cast<void*>(bias_ + symbol.st_value);
    }
  }
  return nullptr;
}

}  // namespace gyre
