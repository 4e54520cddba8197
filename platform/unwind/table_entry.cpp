#include "platform/unwind/table_entry.h"

#include "platform/elf/eh_frame_header.h"
#include "platform/unwind/table_reader.h"

namespace gyre {
namespace {

// The place of the last entry that begins at or before `address`, or 0.
uintptr_t search_index(AddressSpace& space, uintptr_t index, uintptr_t address) {
  EhFrameHeader header{};
  if (index == 0 || !space.read(index, header) || !header.is_searchable()) return 0;
  uintptr_t found = 0;
  for (uint64_t low = 0, high = header.count; low < high;) {
    const uint64_t middle = (low + high) / 2;
    struct {
      int32_t function;
      int32_t entry;
    } row{};
    if (!space.read(index + sizeof header + middle * sizeof row, row)) return 0;
    if (index + row.function <= address) {
      found = index + row.entry;
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return found;
}

// A reader of the entry at `place`, which begins with its length.
TableReader open_entry(AddressSpace& space, const LoadedModule& module, uintptr_t place) {
  TableReader reader(space, place, module.end);
  if (!module.contains(place)) reader.fail();
  reader.end_after(reader.take<uint32_t>());
  return reader;
}

// Each letter of the "augmentation" after its leading 'z' announces a field.
void read_augmentation(TableReader& reader, TableReader letters, TableEntry& entry) {
  const uint64_t size = reader.take_unsigned();
  const uintptr_t end = reader.position() + size;
  while (const auto letter = letters.take<uint8_t>()) {
    if (letter == 'R') {
      entry.address_encoding = reader.take<uint8_t>();
    } else if (letter == 'S') {
      entry.is_signal_frame = true;
    } else if (letter == 'P') {  // the personality routine
      reader.take_number(reader.take<uint8_t>());
    } else if (letter == 'L') {  // the encoding of the function's extra data
      reader.take<uint8_t>();
    } else {
      break;
    }
  }
  reader.move_to(end);
}

bool read_common_entry(TableReader reader, TableEntry& entry) {
  const auto id = reader.take<uint32_t>();
  const auto version = reader.take<uint8_t>();
  const auto first_letter = reader.take<uint8_t>();
  entry.has_extra_data = first_letter == 'z';
  if (id != 0 || (version != 1 && version != 3) || (first_letter != 0 && !entry.has_extra_data)) return false;
  const TableReader letters = reader;
  while (entry.has_extra_data && reader.take<uint8_t>() != 0) continue;
  entry.code_unit = reader.take_unsigned();
  entry.data_unit = reader.take_signed();
  entry.return_column = version == 1 ? reader.take<uint8_t>() : reader.take_unsigned();
  if (entry.has_extra_data) read_augmentation(reader, letters, entry);
  entry.common = {reader.position(), reader.end()};
  return !reader.has_failed();
}

}  // namespace

std::optional<TableEntry> find_table_entry(AddressSpace& space, const LoadedModule& module,
                                           uintptr_t address) {
  TableReader reader = open_entry(space, module, search_index(space, module.unwind_table, address));
  const uintptr_t origin = reader.position();
  TableEntry entry;
  if (!read_common_entry(open_entry(space, module, origin - reader.take<uint32_t>()), entry))
    return std::nullopt;
  entry.function_start = reader.take_address(entry.address_encoding);
  const uint64_t function_size = reader.take_number(entry.address_encoding);
  const uint64_t extra_size = entry.has_extra_data ? reader.take_unsigned() : 0;
  reader.move_to(reader.position() + extra_size);
  entry.own = {reader.position(), reader.end()};
  if (reader.has_failed() || address - entry.function_start >= function_size) return std::nullopt;
  return entry;
}

}  // namespace gyre
