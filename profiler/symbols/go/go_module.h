#pragma once

#include <optional>
#include <vector>

#include "profiler/symbols/base/range_map.h"
#include "profiler/symbols/elf/elf_file.h"

namespace gyre::symbols {

// Each format of Go's function table is named after the release that introduced it.
enum class GoFormat : uint8_t { k116, k118, k120 };

// What Go's runtime knows of an executable or library, from its `moduledata`. That structure is in the
// loaded data of every Go program, however it was linked or stripped. Addresses are the file's own.
struct GoModule {
  GoFormat format;
  uint8_t instruction_unit;  // the tables count code in so many bytes
  AddressRange names;        // of functions, each ended by a zero
  AddressRange units;        // for each compilation unit in turn, the offsets of its files' names
  AddressRange files;        // their names
  AddressRange values;       // the tables that give a value for each instruction
  AddressRange functions;    // a sorted index, and then a record for each function
  uint64_t function_count;
  uint64_t text;  // where Go's code begins
  // One of these is where the functions' further data begins. Which one differs between releases.
  std::vector<uint64_t> later_fields;
};

// Nothing if the file has no Go code, or its tables have an unknown format.
std::optional<GoModule> find_go_module(const ElfFile& elf);

// Whether it is a Go program that never uses the C library, though it may go through the loader.
bool is_go_without_cgo(const ElfFile& elf);

// The loaded bytes of `range`, with the pointers that the loader fills in. Empty unless all are there.
Bytes read_relocated(const ElfFile& elf, AddressRange range);

}  // namespace gyre::symbols
