#include "profiler/symbols/dwarf/split_unit.h"

#include <dwarf.h>

#include "profiler/symbols/base/byte_cursor.h"

namespace gyre::symbols {

SplitUnit::SplitUnit(Dwarf_Die skeleton, const DwarfFile& binary, const DwarfFile& split_file)
    : skeleton_(skeleton),
      addresses_(binary.section(".debug_addr")),
      addresses_start_(number_attribute(skeleton, DW_AT_addr_base) |
                       number_attribute(skeleton, DW_AT_GNU_addr_base)) {
  dwarf_cu_info(skeleton.cu, &version_, nullptr, nullptr, nullptr, nullptr, nullptr, &offset_size_);
  dwarf_lowpc(&skeleton, &base_);
  if (version_ < 5) {
    lists_ = binary.section(".debug_ranges");
    lists_start_ = number_attribute(skeleton, DW_AT_GNU_ranges_base);
  } else if (lists_ = split_file.section(".debug_rnglists.dwo"); !lists_.empty()) {
    lists_start_ = offset_size_ == 4 ? 12 : 20;  // past the section's header
  } else {                                       // GCC before 11 kept the lists in the binary
    lists_ = binary.section(".debug_rnglists");
    lists_start_ = number_attribute(skeleton, DW_AT_rnglists_base);
  }
}

uint64_t SplitUnit::address(uint64_t index) const {
  return ByteCursor(addresses_, addresses_start_ + index * sizeof(uint64_t)).take<uint64_t>();
}

std::optional<uint64_t> SplitUnit::address_in(Dwarf_Attribute* attribute) const {
  const unsigned form = dwarf_whatform(attribute);
  const bool is_index = form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
                        (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
  Dwarf_Word index = 0;
  return is_index && dwarf_formudata(attribute, &index) == 0 ? std::optional(address(index)) : std::nullopt;
}

std::optional<uint64_t> SplitUnit::list_offset(Dwarf_Attribute attribute) const {
  const bool is_index = attribute.form == DW_FORM_rnglistx;
  if (!is_index) {  // libdw would look for the section that an offset points into, so pass it as a constant
    attribute.code = DW_AT_const_value;
    attribute.form = offset_size_ == 4 ? DW_FORM_data4 : DW_FORM_data8;
  }
  Dwarf_Word value = 0;
  if (dwarf_formudata(&attribute, &value) != 0) return std::nullopt;
  if (!is_index) return version_ < 5 ? lists_start_ + value : value;
  ByteCursor table(lists_, lists_start_ + value * offset_size_);
  return lists_start_ + (offset_size_ == 4 ? table.take<uint32_t>() : table.take<uint64_t>());
}

// A list of DWARF 4.
std::vector<AddressRange> SplitUnit::read_pairs(uint64_t offset) const {
  std::vector<AddressRange> ranges;
  ByteCursor list(lists_, offset);
  for (uint64_t base = base_;;) {
    const AddressRange pair = {list.take<uint64_t>(), list.take<uint64_t>()};
    if (pair.start == 0 && pair.end == 0) return ranges;
    if (pair.start == UINT64_MAX) {
      base = pair.end;
    } else {
      ranges.push_back({base + pair.start, base + pair.end});
    }
  }
}

// A list of DWARF 5.
std::vector<AddressRange> SplitUnit::read_list(uint64_t offset) const {
  std::vector<AddressRange> ranges;
  ByteCursor list(lists_, offset);
  const auto add_with_length = [&](uint64_t start) { ranges.push_back({start, start + list.take_varint()}); };
  for (uint64_t base = base_;;) {
    switch (list.take<uint8_t>()) {
      case DW_RLE_base_addressx:
        base = address(list.take_varint());
        break;
      case DW_RLE_base_address:
        base = list.take<uint64_t>();
        break;
      case DW_RLE_offset_pair:
        ranges.push_back({base + list.take_varint(), base + list.take_varint()});
        break;
      case DW_RLE_startx_endx:
        ranges.push_back({address(list.take_varint()), address(list.take_varint())});
        break;
      case DW_RLE_start_end:
        ranges.push_back({list.take<uint64_t>(), list.take<uint64_t>()});
        break;
      case DW_RLE_startx_length:
        add_with_length(address(list.take_varint()));
        break;
      case DW_RLE_start_length:
        add_with_length(list.take<uint64_t>());
        break;
      default:
        return ranges;
    }
  }
}

std::vector<AddressRange> SplitUnit::ranges_of(Dwarf_Die die) const {
  Dwarf_Attribute attribute;
  if (dwarf_attr(&die, DW_AT_ranges, &attribute) != nullptr) {
    const auto offset = list_offset(attribute);
    if (!offset) return {};
    return version_ < 5 ? read_pairs(*offset) : read_list(*offset);
  }
  const auto start = address_in(dwarf_attr(&die, DW_AT_low_pc, &attribute));
  if (!start || dwarf_attr(&die, DW_AT_high_pc, &attribute) == nullptr) return {};
  return {{*start, address_in(&attribute).value_or(*start + number_attribute(die, DW_AT_high_pc))}};
}

}  // namespace gyre::symbols
