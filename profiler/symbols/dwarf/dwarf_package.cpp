#include "profiler/symbols/dwarf/dwarf_package.h"

#include <dwarf.h>

#include "profiler/symbols/base/byte_cursor.h"

namespace gyre::symbols {
namespace {

constexpr uint64_t kMaxPackageColumns = 16;
constexpr uint64_t kPackageHeaderSize = 16;

// The section that a column of the index is about, if gyre needs it. GNU's index for DWARF 4 has version 2.
std::string_view section_of_column(uint32_t column, uint16_t version) {
  if (column == DW_SECT_INFO) return ".debug_info.dwo";
  if (column == DW_SECT_ABBREV) return ".debug_abbrev.dwo";
  if (column == DW_SECT_STR_OFFSETS) return ".debug_str_offsets.dwo";
  return column == DW_SECT_RNGLISTS && version >= 5 ? ".debug_rnglists.dwo" : "";
}

}  // namespace

std::unique_ptr<DwarfPackage> DwarfPackage::open(std::unique_ptr<ElfFile> elf) {
  if (!elf) return nullptr;
  auto package = std::make_unique<DwarfPackage>();
  package->index_ = elf->read_section(elf->section(".debug_cu_index"));
  const std::string_view index = package->index_.view();
  ByteCursor header(index, sizeof(uint32_t));
  package->columns_ = header.take<uint32_t>();
  package->rows_ = header.take<uint32_t>();
  const uint64_t slots = header.take<uint32_t>();
  // A hash table comes first: the ids of all its slots, and then their rows.
  package->table_ = kPackageHeaderSize + slots * (sizeof(uint64_t) + sizeof(uint32_t));
  if (package->columns_ > kMaxPackageColumns || package->table_ > index.size()) return nullptr;
  ByteCursor ids(index, kPackageHeaderSize);
  ByteCursor rows(index, kPackageHeaderSize + slots * sizeof(uint64_t));
  for (uint64_t slot = 0; slot < slots; ++slot) {
    const auto id = ids.take<uint64_t>();
    if (const auto row = rows.take<uint32_t>(); row != 0) package->row_by_id_[id] = row;
  }
  for (const std::string_view name : kSplitSections) {
    Bytes& contents = package->sections_[name] = elf->map_large_section(elf->section(name));
    package->is_mapped_ |= !contents.empty();
    if (contents.empty()) contents = elf->read_section(elf->section(name));
  }
  package->elf_ = std::move(elf);
  return package;
}

std::unique_ptr<DwarfFile> DwarfPackage::extract(uint64_t unit_id) const {
  const auto row = row_by_id_.find(unit_id);
  if (row == row_by_id_.end()) return nullptr;
  const auto cell = [&](uint64_t line, uint64_t column) {
    return ByteCursor(index_.view(), table_ + sizeof(uint32_t) * (line * columns_ + column)).take<uint32_t>();
  };
  // All units share the strings.
  DwarfFile::Sections parts = {{".debug_str.dwo", sections_.at(".debug_str.dwo").view()}};
  for (uint64_t column = 0; column < columns_; ++column) {
    const std::string_view name =
        section_of_column(cell(0, column), ByteCursor(index_.view()).take<uint16_t>());
    if (name.empty()) continue;
    const std::string_view whole = sections_.at(name).view();
    const uint32_t offset = cell(row->second, column);
    if (offset < whole.size())
      parts[std::string(name)] = whole.substr(offset, cell(rows_ + row->second, column));
  }
  return DwarfFile::of_views(std::move(parts));
}

}  // namespace gyre::symbols
