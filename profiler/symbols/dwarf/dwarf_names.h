#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <vector>

#include "profiler/symbols/dwarf/dwarf_file.h"

namespace gyre::symbols {

// The entry that first declares what `die` defines or is a copy of.
Dwarf_Die declaration_of(Dwarf_Die die);

// Names of functions from their DWARF entries.
//
// Compilers give no mangled name to what is local to a file: static functions, lambdas and the
// contents of unnamed namespaces. Those are spelled out from their scopes and parameter types, in
// the way of the demangler.
class DwarfNames {
 public:
  static std::optional<std::string> from_mangled_name(Dwarf_Die function);
  // Empty if it has no name.
  std::string function(Dwarf_Die die);
  // The namespace, class or function that `die` is in.
  std::optional<Dwarf_Die> scope_of(Dwarf_Die die);

 private:
  const std::string& name_of(Dwarf_Die die);
  std::string spell(Dwarf_Die die);
  std::string spell_function(Dwarf_Die die);
  std::string spell_unnamed_class(Dwarf_Die die);
  std::string spell_pointer(Dwarf_Die die, const char* sign);
  std::string prefix_of(Dwarf_Die die);
  std::string type_of(Dwarf_Die die);
  std::string parameters_of(Dwarf_Die function);

  int depth_ = 0;
  // Both by the address of the entry. libdw has no links to parents, so they are found from above.
  absl::flat_hash_map<const void*, std::vector<void*>> children_;
  absl::flat_hash_map<const void*, std::string> names_;
};

}  // namespace gyre::symbols
