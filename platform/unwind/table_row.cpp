#include "platform/unwind/table_row.h"

#include <iterator>

#include "platform/unwind/table_reader.h"

namespace gyre {
namespace {

using Column = TableRow::Column;

class RowBuilder {
 public:
  RowBuilder(AddressSpace& space, const TableEntry& entry, uintptr_t address)
      : space_(space), entry_(entry), address_(address), location_(entry.function_start) {}

  std::optional<TableRow> build() {
    if (!run(entry_.common)) return std::nullopt;
    initial_ = row_;
    return run(entry_.own) ? std::optional(row_) : std::nullopt;
  }

 private:
  bool run(TableEntry::Instructions instructions) {
    // The three commonest instructions have an operand in their low bits.
    constexpr uint8_t kOperandBits = 0x3f;
    TableReader reader(space_, instructions.start, instructions.end);
    while (reader.has_more() && location_ <= address_) {
      const auto code = reader.take<uint8_t>();
      const uint8_t operand = code & kOperandBits;
      if (code - operand == DW_CFA_advance_loc) {
        advance(operand);
      } else if (code - operand == DW_CFA_offset) {
        column(operand) = {Column::kSavedAtOffset, scaled(reader.take_unsigned())};
      } else if (code - operand == DW_CFA_restore) {
        restore(operand);
      } else if (!move(code, reader) && !define_base(code, reader) && !define_column(code, reader)) {
        return false;
      }
    }
    return !reader.has_failed();
  }

  // These three return whether the instruction is one of theirs.

  bool move(uint8_t code, TableReader& reader) {
    switch (code) {
      case DW_CFA_nop:
      case DW_CFA_GNU_window_save:  // says that the return address is signed, which cpu::code_address undoes
        return true;
      case DW_CFA_GNU_args_size:
        reader.take_unsigned();
        return true;
      case DW_CFA_set_loc:
        location_ = reader.take_address(entry_.address_encoding);
        return true;
      case DW_CFA_advance_loc1:
        advance(reader.take<uint8_t>());
        return true;
      case DW_CFA_advance_loc2:
        advance(reader.take<uint16_t>());
        return true;
      case DW_CFA_advance_loc4:
        advance(reader.take<uint32_t>());
        return true;
      case DW_CFA_remember_state:
        if (remembered_count_ == std::size(remembered_)) return false;
        remembered_[remembered_count_++] = row_;
        return true;
      case DW_CFA_restore_state:
        if (remembered_count_ == 0) return false;
        row_ = remembered_[--remembered_count_];
        return true;
      default:
        return false;
    }
  }

  bool define_base(uint8_t code, TableReader& reader) {
    const bool has_register =
        code == DW_CFA_def_cfa || code == DW_CFA_def_cfa_sf || code == DW_CFA_def_cfa_register;
    if (has_register) {
      row_.base_register = reader.take_unsigned();
      row_.base_expression = 0;
    }
    if (code == DW_CFA_def_cfa || code == DW_CFA_def_cfa_offset) {
      row_.base_offset = reader.take_unsigned();
    } else if (code == DW_CFA_def_cfa_sf || code == DW_CFA_def_cfa_offset_sf) {
      row_.base_offset = scaled(reader.take_signed());
    } else if (code == DW_CFA_def_cfa_expression) {
      row_.base_expression = skip_expression(reader);
    } else {
      return has_register;
    }
    return true;
  }

  bool define_column(uint8_t code, TableReader& reader) {
    const uint64_t number = reader.take_unsigned();
    const auto set = [&](Column::Kind kind, uint64_t operand = 0) {
      column(number) = {kind, operand};
      return true;
    };
    switch (code) {
      case DW_CFA_restore_extended:
        restore(number);
        return true;
      case DW_CFA_same_value:
        return set(Column::kUnchanged);
      case DW_CFA_undefined:
        return set(Column::kUndefined);
      case DW_CFA_register:
        return set(Column::kInRegister, reader.take_unsigned());
      case DW_CFA_offset_extended:
        return set(Column::kSavedAtOffset, scaled(reader.take_unsigned()));
      case DW_CFA_offset_extended_sf:
        return set(Column::kSavedAtOffset, scaled(reader.take_signed()));
      case DW_CFA_GNU_negative_offset_extended:
        return set(Column::kSavedAtOffset, -scaled(reader.take_unsigned()));
      case DW_CFA_val_offset:
        return set(Column::kBasePlusOffset, scaled(reader.take_unsigned()));
      case DW_CFA_val_offset_sf:
        return set(Column::kBasePlusOffset, scaled(reader.take_signed()));
      case DW_CFA_expression:
        return set(Column::kSavedAtExpression, skip_expression(reader));
      case DW_CFA_val_expression:
        return set(Column::kValueOfExpression, skip_expression(reader));
      default:
        return false;
    }
  }

  // Returns the expression's address.
  static uintptr_t skip_expression(TableReader& reader) {
    const uintptr_t start = reader.position();
    const uint64_t size = reader.take_unsigned();
    if (size > reader.end() - reader.position()) reader.fail();
    reader.move_to(reader.position() + size);
    return start;
  }

  void advance(uint64_t units) { location_ += units * entry_.code_unit; }
  uint64_t scaled(uint64_t units) const { return units * entry_.data_unit; }
  Column& column(uint64_t number) {
    return number < std::size(row_.columns) ? row_.columns[number] : ignored_;
  }
  void restore(uint64_t number) {
    if (number < std::size(row_.columns)) row_.columns[number] = initial_.columns[number];
  }

  AddressSpace& space_;
  const TableEntry& entry_;
  const uintptr_t address_;
  uintptr_t location_;
  TableRow row_;
  TableRow initial_;  // as the common entry leaves it
  Column ignored_;    // stands for the vector registers
  TableRow remembered_[8];
  size_t remembered_count_ = 0;
};

}  // namespace

std::optional<TableRow> find_table_row(AddressSpace& space, const TableEntry& entry, uintptr_t address) {
  return RowBuilder(space, entry, address).build();
}

}  // namespace gyre
