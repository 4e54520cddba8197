#pragma once

#include <optional>

#include "profiler/symbols/base/range_map.h"
#include "profiler/symbols/elf/elf_file.h"

namespace gyre::symbols {

// The bounds of functions as .eh_frame gives them, which stripping leaves in place.
class UnwindTable {
 public:
  explicit UnwindTable(const ElfFile& elf);

  std::optional<AddressRange> function_at(uint64_t address) const;
  // Where the last function at or below `address` begins, or 0.
  uint64_t start_before(uint64_t address) const;
  // In order.
  std::vector<uint64_t> starts() const;

 private:
  // A row of the sorted table in .eh_frame_hdr. Both are relative to that section.
  struct Row {
    int32_t function;
    int32_t description;
  };

  const Row* row_before(uint64_t address) const;

  const ElfFile& elf_;
  uint64_t base_ = 0;
  Bytes rows_;
};

}  // namespace gyre::symbols
