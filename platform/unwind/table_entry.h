#pragma once

#include <optional>

#include "platform/elf/address_space.h"

namespace gyre {

// What .eh_frame says of one function: DWARF's frame description entry, joined with the common entry that it
// refers to. Its two lists of instructions build a table with a row for each address: see table_row.h.
struct TableEntry {
  struct Instructions {
    uintptr_t start;
    uintptr_t end;
  };

  uintptr_t function_start = 0;
  uint64_t code_unit = 0;  // the factor of the instructions' code offsets
  int64_t data_unit = 0;   // the factor of their stack offsets
  uint64_t return_column = 0;
  uint8_t address_encoding = 0;
  bool has_extra_data = false;   // the function's entry has data that only exceptions need
  bool is_signal_frame = false;  // the caller was interrupted, and has made no call
  Instructions common = {};
  Instructions own = {};
};

// The entry that covers `address`, by the module's index. Empty if there is none, or it cannot be read.
std::optional<TableEntry> find_table_entry(AddressSpace& space, const LoadedModule& module,
                                           uintptr_t address);

}  // namespace gyre
