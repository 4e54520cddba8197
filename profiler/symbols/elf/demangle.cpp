#include "profiler/symbols/elf/demangle.h"

#include <algorithm>

#define HAVE_DECL_BASENAME 1  // or libiberty declares it again, in a way that C++ rejects
#include <libiberty/demangle.h>

namespace gyre::symbols {
namespace {

// The demangler takes stack in proportion to a symbol's length, and back-references let a short
// symbol expand without bound.
constexpr size_t kMaxSymbolLength = 8 << 10;
constexpr size_t kMaxNameLength = 64 << 10;

constexpr std::string_view kCloneWords[] = {"cold",        "isra",       "constprop", "part",
                                            "lto_priv",    "clone",      "llvm",      "__uniq",
                                            "specialized", "localalias", "__part"};

struct NameTooLong {};

void append(const char* text, size_t length, void* name) {
  if (static_cast<std::string*>(name)->append(text, length).size() > kMaxNameLength) throw NameTooLong();
}

// Removes ".word" or ".word.123" from the end.
bool remove_clone_suffix(std::string_view& symbol) {
  std::string_view rest = symbol;
  const size_t before_digits = rest.find_last_not_of("0123456789");
  if (before_digits != std::string_view::npos && rest[before_digits] == '.')
    rest = rest.substr(0, before_digits);
  const size_t dot = rest.rfind('.');
  if (dot == std::string_view::npos || dot == 0) return false;
  if (std::ranges::count(kCloneWords, rest.substr(dot + 1)) == 0) return false;
  symbol = rest.substr(0, dot);
  return true;
}

}  // namespace

bool is_mangled(std::string_view symbol) { return symbol.starts_with("_Z") || symbol.starts_with("_R"); }

std::string demangle(const std::string& symbol) {
  constexpr std::string_view kFortranModule = "_MOD_";  // "__geometry_MOD_area"
  if (const size_t mark = symbol.find(kFortranModule, 3);
      mark != std::string::npos && symbol.starts_with("__")) {
    return symbol.substr(2, mark - 2) + "::" + symbol.substr(mark + kFortranModule.size());
  }
  if (!is_mangled(symbol) || symbol.size() > kMaxSymbolLength) return symbol;
  try {
    std::string name;
    // Rust's older symbols are valid C++ ones too, so Rust goes first.
    if (rust_demangle_callback(symbol.c_str(), 0, append, &name) != 0) return name;
    name.clear();
    // Without a template's return type, a name begins with the function.
    constexpr int kOptions = DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT;
    if (cplus_demangle_v3_callback(symbol.c_str(), kOptions, append, &name) != 0) return name;
  } catch (const NameTooLong&) {
    return symbol;
  }
  return symbol;
}

std::string function_name(std::string_view symbol) {
  if (const size_t version = symbol.find('@'); version != 0) symbol = symbol.substr(0, version);
  while (remove_clone_suffix(symbol)) {
  }
  if (symbol.starts_with("__GI_")) symbol.remove_prefix(5);  // glibc's alias for its own calls
  return demangle(std::string(symbol));
}

}  // namespace gyre::symbols
