#pragma once

#include <elf.h>

namespace gyre::cpu {

constexpr int kElfMachine = EM_AARCH64;

inline bool is_relative(const Elf64_Rela& relocation) {
  return ELF64_R_TYPE(relocation.r_info) == R_AARCH64_RELATIVE;
}

inline bool holds_symbol_address(const Elf64_Rela& relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
  return type == R_AARCH64_ABS64 || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_JUMP_SLOT;
}

}  // namespace gyre::cpu
