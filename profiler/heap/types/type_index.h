#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <string>
#include <vector>

#include "profiler/heap/types/module_dwarf.h"
#include "profiler/heap/types/type.h"
#include "profiler/symbols/dwarf/dwarf_names.h"

namespace gyre::heap {

// Finds structs and classes by name in all modules, since a unit that only declares one does not say where it
// is defined.
class TypeIndex {
 public:
  // Reads all of a module's units once, and has the module note its variables on the way.
  void add(uint32_t module, ModuleDwarf& dwarf);

  // These are empty if there is no definition, or if there are several that differ and `module` has not just
  // one of them.
  std::optional<TypeRef> definition_of(Dwarf_Die declaration, uint32_t module);
  std::optional<TypeRef> definition_named(std::string_view qualified_name, uint32_t module) const;

  // The program's own structs that have a member or a base of a struct with this unqualified name.
  std::span<const TypeRef> structs_around(std::string_view own_name) const;

  // The namespaces and classes that `die` is in, outermost first.
  std::vector<std::string_view> scopes_of(Dwarf_Die die);
  // The class that `function` is a member of.
  std::optional<Dwarf_Die> class_of(Dwarf_Die function);

 private:
  struct Definition {
    TypeRef type;
    uint64_t size;
    uint64_t line;
  };
  // A hash of the names of a namespace or class and of those around it.
  struct Scope {
    uint64_t key = 0;
    bool is_library = false;
    int depth = 0;

    Scope enter(std::string_view name) const;
  };

  void add_children(Dwarf_Die parent, Scope scope);
  void add_statics(Dwarf_Die function, int depth);
  void add_record(Dwarf_Die named, Dwarf_Die record, Scope scope);
  Scope scope_around(Dwarf_Die die);
  std::optional<TypeRef> find(uint64_t key, uint32_t module) const;

  symbols::DwarfNames names_;
  absl::flat_hash_map<uint64_t, std::vector<Definition>> definitions_;
  absl::flat_hash_map<std::string_view, std::vector<TypeRef>> structs_around_;
  // The module that is being added.
  uint32_t module_ = 0;
  ModuleDwarf* dwarf_ = nullptr;
};

bool is_record_tag(int tag);
// Whether `name` is the outermost namespace of a standard library.
bool is_library_namespace(std::string_view name);

}  // namespace gyre::heap
