#include "profiler/symbols/elf/unwind_table.h"

#include "platform/elf/eh_frame_header.h"

namespace gyre::symbols {
namespace {

// A function's description holds its start and its size after a length and a link.
constexpr uint64_t kStartField = 8;

// The size of the function, if `fields` holds `start` as a Word, relative or absolute.
template <class Word>
std::optional<uint64_t> size_after(std::string_view fields, uint64_t address, uint64_t start) {
  const auto stored = load<Word>(fields);
  if (!stored || (address + *stored != start && static_cast<uint64_t>(*stored) != start)) return std::nullopt;
  return load<std::make_unsigned_t<Word>>(fields, sizeof(Word));
}

}  // namespace

UnwindTable::UnwindTable(const ElfFile& elf) : elf_(elf) {
  const Elf64_Phdr* segment = elf.segment(PT_GNU_EH_FRAME);
  if (segment == nullptr) return;
  base_ = segment->p_vaddr;
  const auto header = load<EhFrameHeader>(elf.read_address(base_, sizeof(EhFrameHeader)).view());
  if (header && header->is_searchable()) {
    rows_ = elf.read_address(base_ + sizeof(EhFrameHeader), header->count * sizeof(Row));
  }
}

const UnwindTable::Row* UnwindTable::row_before(uint64_t address) const {
  const auto rows = rows_.as<Row>();
  const auto after =
      std::ranges::upper_bound(rows, address, {}, [&](const Row& row) { return base_ + row.function; });
  return after == rows.begin() ? nullptr : &after[-1];
}

uint64_t UnwindTable::start_before(uint64_t address) const {
  const Row* row = row_before(address);
  return row == nullptr ? 0 : base_ + row->function;
}

std::vector<uint64_t> UnwindTable::starts() const {
  std::vector<uint64_t> addresses;
  for (const Row& row : rows_.as<Row>()) addresses.push_back(base_ + row.function);
  return addresses;
}

std::optional<AddressRange> UnwindTable::function_at(uint64_t address) const {
  const Row* row = row_before(address);
  if (row == nullptr) return std::nullopt;
  const uint64_t start = base_ + row->function;
  const uint64_t field = base_ + row->description + kStartField;
  const Bytes fields = elf_.read_address(field, 2 * sizeof(int64_t));
  auto size = size_after<int64_t>(fields.view(), field, start);
  if (!size) size = size_after<int32_t>(fields.view(), field, start);
  if (!size || address - start >= *size) return std::nullopt;
  return AddressRange{start, start + *size};
}

}  // namespace gyre::symbols
