#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "profiler/symbols/elf/elf_file.h"

// Assemblers put the labels inside a function in the symbol table, as local symbols with no type or size.
// A function that nobody has declared as one looks just the same.
namespace gyre::symbols {

// Whether only an inner label can have this name: nasm's `function.loop` and `..@12.done`, or GNU's `.L5`.
inline bool is_inner_label_name(std::string_view name) { return name.find('.') != std::string_view::npos; }

// `bounds` are the start of a function, the labels that follow it, and the end of the last one's code. Gives
// the labels that the code before them runs into or jumps to, and that nothing here calls.
std::vector<uint64_t> find_inner_labels(const ElfFile& elf, std::span<const uint64_t> bounds);

}  // namespace gyre::symbols
