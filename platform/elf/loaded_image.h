#pragma once

#include <elf.h>

#include <cstdint>
#include <span>

namespace gyre {

// The dynamic symbols and relocations of an ELF image in this process, read without the loader.
class LoadedImage {
 public:
  // `header` is the address of the image's ELF header.
  explicit LoadedImage(uintptr_t header);
  LoadedImage(uintptr_t bias, std::span<const Elf64_Phdr> segments);

  uintptr_t bias() const { return bias_; }
  std::span<const Elf64_Phdr> segments() const { return segments_; }

  const Elf64_Dyn* dynamic_section() const { return dynamic_; }

  enum class Version : uint8_t { kDefault, kOld };

  // A symbol that the image defines, or null.
  void* find(const char* name, Version version = Version::kDefault) const;
  // The symbols in the hash bucket of `name`, which include all its definitions.
  std::span<const Elf64_Sym> symbols_hashed_like(const char* name) const;

  std::span<const Elf64_Rela> data_relocations() const { return table<Elf64_Rela>(DT_RELA, DT_RELASZ); }
  // How many of the data relocations are relative ones, which name no symbol and come first.
  size_t leading_relative_count() const { return value(DT_RELACOUNT); }
  std::span<const Elf64_Rela> call_relocations() const { return table<Elf64_Rela>(DT_JMPREL, DT_PLTRELSZ); }
  const Elf64_Sym& symbol(const Elf64_Rela& relocation) const {
    return symbols_[ELF64_R_SYM(relocation.r_info)];
  }
  const char* name(const Elf64_Sym& symbol) const { return strings_ + symbol.st_name; }

 private:
  uint64_t value(int64_t tag) const;
  uintptr_t address(int64_t tag) const;

  template <class Row>
  std::span<const Row> table(int64_t tag, int64_t size_tag) const {
    return {reinterpret_cast<const Row*>(address(tag)), value(size_tag) / sizeof(Row)};
  }

  uintptr_t bias_;
  std::span<const Elf64_Phdr> segments_;
  uintptr_t start_ = 0;
  uintptr_t end_ = 0;
  const Elf64_Dyn* dynamic_ = nullptr;
  const Elf64_Sym* symbols_;
  const char* strings_;
};

}  // namespace gyre
