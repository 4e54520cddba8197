#pragma once

#include <string>
#include <string_view>

namespace gyre::symbols {

// A C++, Rust or Fortran symbol as its author would write it; any other name as it is.
std::string demangle(const std::string& symbol);

// The function that a symbol is a part or a copy of: demangled, without its @VERSION, and without
// the suffixes that compilers give to clones (".cold", ".isra.0", ".constprop.0", ".llvm.123").
std::string function_name(std::string_view symbol);

bool is_mangled(std::string_view symbol);

}  // namespace gyre::symbols
