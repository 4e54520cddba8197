#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <tuple>

#include "profiler/heap/types/type_index.h"

namespace gyre::heap {

// Reads types from DWARF as they are asked for. Typedefs and qualifiers are looked through, and a declaration
// is replaced by its definition. What is void, incomplete or not understood is of the kind kUnknown.
class TypeTable {
 public:
  // A struct that has another inside it, perhaps inside a member.
  struct Around {
    Type* type;
    uint64_t offset;
  };

  Type& resolve(TypeRef& reference);
  Type& resolve(Dwarf_Die die, uint32_t module) { return read(die, module, 0); }
  // The type of a variable or a member.
  Type& type_of(Dwarf_Die die, uint32_t module) { return read_attribute(die, module, 0); }
  // Null if there is no such argument, or it is incomplete.
  Type* parameter(Type& type, size_t index);

  std::string name_of(Type& type);
  // Whether `outer` has an `inner` at `offset`: as itself, a base, a member or an element, at any depth.
  bool has_at(Type& outer, uint64_t offset, Type& inner);
  // Null if there are too many to tell apart.
  const std::vector<Around>* structs_around(Type& inner);

  TypeIndex index;

 private:
  Type& read(Dwarf_Die die, uint32_t module, int depth);
  Type& read_attribute(Dwarf_Die die, uint32_t module, int depth);
  Type& read_new(Dwarf_Die die, uint32_t module, int depth);
  Type& read_typedef(Dwarf_Die die, uint32_t module, int depth);
  Type& read_array(Dwarf_Die die, uint32_t module, int depth);
  Type& read_record(Dwarf_Die die, uint32_t module, int depth);
  void name_record(Type& type, Dwarf_Die die);
  void read_children(Type& type, Dwarf_Die die, uint32_t module, int depth);
  std::optional<Member> read_member(Dwarf_Die die, uint32_t module, int depth);
  void read_cases(Type& type, Dwarf_Die die, uint32_t module, int depth);
  bool is_alike(Type& one, Type& other);
  Type& add(Type::Kind kind, uint64_t size);

  std::deque<Type> types_;
  Type unknown_;
  absl::flat_hash_map<const void*, Type*> by_entry_;
  absl::flat_hash_map<std::tuple<std::string, uint64_t, uint64_t>, Type*> by_name_size_and_line_;
  absl::flat_hash_map<Type*, std::unique_ptr<std::vector<Around>>> around_;
};

// A type's name as a programmer writes it: without inline namespaces and default arguments.
std::string tidy_name(std::string name);

}  // namespace gyre::heap
