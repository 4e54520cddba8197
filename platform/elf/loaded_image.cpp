#include "platform/elf/loaded_image.h"

#include <sys/auxv.h>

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

// The symbols of a bucket lie together, and the last has the low bit of its chain word set.
struct GnuHashTable {
  explicit GnuHashTable(uintptr_t address) {
    const auto* words = reinterpret_cast<const uint32_t*>(address);
    first_hashed = words[1];
    buckets = {words + 4 + 2 * size_t{words[2]}, words[0]};
  }

  uint32_t end_of_chain(uint32_t symbol) const {
    if (symbol < first_hashed) return first_hashed;
    const uint32_t* chains = buckets.data() + buckets.size();
    while ((chains[symbol - first_hashed] & 1) == 0) ++symbol;
    return symbol + 1;
  }

  uint32_t first_hashed;
  std::span<const uint32_t> buckets;
};

}  // namespace

LoadedImage::LoadedImage(uintptr_t header) : LoadedImage(bias_of(header), segments_of(header)) {}

LoadedImage::LoadedImage(uintptr_t bias, std::span<const Elf64_Phdr> segments)
    : bias_(bias), segments_(segments) {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_DYNAMIC) dynamic_ = reinterpret_cast<const Elf64_Dyn*>(bias + segment.p_vaddr);
    if (segment.p_type != PT_LOAD) continue;
    if (end_ == 0) start_ = bias + segment.p_vaddr;
    end_ = bias + segment.p_vaddr + segment.p_memsz;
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
  // The loader adds the bias to these entries in place, but only in images that it can write, so test where
  // the stored value points. The bias is negative if an image is linked above its place, as gVisor's vDSO is.
  const uintptr_t stored = value(tag);
  return stored == 0 || (stored >= start_ && stored < end_) ? stored : stored + bias_;
}

std::span<const Elf64_Sym> LoadedImage::symbols_hashed_like(const char* name) const {
  if (address(DT_GNU_HASH) == 0) {
    // All symbols, then. The second word of the older hash table is their number.
    const auto* old_table = reinterpret_cast<const uint32_t*>(address(DT_HASH));
    return {symbols_, old_table != nullptr ? old_table[1] : 0};
  }
  const GnuHashTable table(address(DT_GNU_HASH));
  uint32_t hash = 5381;
  for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
  const uint32_t first = table.buckets[hash % table.buckets.size()];
  if (first == 0) return {};
  return {symbols_ + first, symbols_ + table.end_of_chain(first)};
}

void* LoadedImage::find(const char* wanted, Version version) const {
  constexpr Elf64_Half kOldVersion = 0x8000;
  const auto* versions = reinterpret_cast<const Elf64_Half*>(address(DT_VERSYM));
  for (const Elf64_Sym& symbol : symbols_hashed_like(wanted)) {
    if (symbol.st_shndx == SHN_UNDEF || std::strcmp(name(symbol), wanted) != 0) continue;
    const bool is_old = versions != nullptr && (versions[&symbol - symbols_] & kOldVersion) != 0;
    if (is_old != (version == Version::kOld)) continue;
    auto* definition = reinterpret_cast<void*>(bias_ + symbol.st_value);
    if (ELF64_ST_TYPE(symbol.st_info) != STT_GNU_IFUNC) return definition;
    return reinterpret_cast<void* (*)(uint64_t)>(definition)(getauxval(AT_HWCAP));
  }
  return nullptr;
}

}  // namespace gyre
