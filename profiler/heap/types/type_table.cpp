#include "profiler/heap/types/type_table.h"

#include <absl/strings/str_replace.h>
#include <dwarf.h>

#include <algorithm>
#include <bit>

namespace gyre::heap {
namespace {

using symbols::number_attribute;

constexpr int kDeepestType = 100;
constexpr uint64_t kLargestType = uint64_t{1} << 40;
constexpr uint64_t kPointerSize = 8;
constexpr size_t kMostAround = 2000;

constexpr std::string_view kDefaultArguments[] = {", std::allocator<",      ", std::char_traits<",
                                                  ", std::default_delete<", ", std::equal_to<",
                                                  ", std::hash<",           ", std::less<"};

std::string without_inline_namespaces(const std::string& name) {
  return absl::StrReplaceAll(name, {{"std::__cxx11::", "std::"},
                                    {"std::__cxx1998::", "std::"},
                                    {"std::__1::", "std::"},
                                    {"std::__ndk1::", "std::"}});
}

// Whether types of different units, or of one function, can have this name and yet differ.
bool is_ambiguous_name(std::string_view own_name) {
  return own_name.empty() || own_name.find("anonymous") != own_name.npos ||
         own_name.find("<lambda") != own_name.npos;
}

TypeRef reference_in(Dwarf_Die die, uint32_t module) {
  return {symbols::reference_attribute(die, DW_AT_type).value_or(Dwarf_Die{}), module};
}

// The strings are the only containers that a library compiles for its users, so Clang merely declares them.
void complete_string(Type& type, std::string_view inline_namespace) {
  if (type.name != "std::string" || (!type.is_llvm && inline_namespace != "__cxx11")) return;
  type.kind = Type::kRecord;
  type.size = (type.is_llvm ? 3 : 4) * kPointerSize;
  type.alignment = kPointerSize;
}

// DWARF gives an alignment only where the source does. A packed struct is known by its misplaced members.
uint64_t natural_alignment(const Type& type) {
  uint64_t alignment = 1;
  for (const Member& member : type.members) {
    const uint64_t own =
        member.type->size == 0 && member.type->kind == Type::kUnknown ? kPointerSize : member.type->alignment;
    if (member.offset % own != 0 || type.size % own != 0) return 1;
    alignment = std::max(alignment, own);
  }
  return alignment;
}

}  // namespace

std::string tidy_name(std::string name) {
  name = without_inline_namespaces(name);
  for (const std::string_view argument : kDefaultArguments) {
    for (size_t start = 0; (start = name.find(argument, start)) != name.npos;) {
      size_t end = start + argument.size();
      for (int open = 1; open > 0 && end < name.size(); ++end)
        open += (name[end] == '<') - (name[end] == '>');
      name.erase(start, end - start);
    }
  }
  name = absl::StrReplaceAll(name, {{" >", ">"}});
  return absl::StrReplaceAll(name, {{"std::basic_string<char>", "std::string"},
                                    {", alloc::alloc::Global", ""},
                                    {", std::collections::hash::map::RandomState", ""},
                                    {", std::hash::random::RandomState", ""},
                                    {"std::collections::hash::map::", ""},
                                    {"std::collections::hash::set::", ""},
                                    {"alloc::collections::btree::map::", ""},
                                    {"alloc::collections::vec_deque::", ""},
                                    {"alloc::boxed::", ""},
                                    {"alloc::rc::", ""},
                                    {"alloc::string::", ""},
                                    {"alloc::sync::", ""},
                                    {"alloc::vec::", ""},
                                    {"core::cell::", ""},
                                    {"core::option::", ""}});
}

Type& TypeTable::add(Type::Kind kind, uint64_t size) {
  Type& type = types_.emplace_back();
  if (size > kLargestType) return type;
  type.kind = kind;
  type.size = size;
  type.alignment = std::clamp<uint64_t>(std::bit_floor(size), 1, 2 * kPointerSize);
  return type;
}

Type& TypeTable::resolve(TypeRef& reference) {
  if (reference.resolved == nullptr) reference.resolved = &read(reference.die, reference.module, 0);
  return *reference.resolved;
}

Type* TypeTable::parameter(Type& type, size_t index) {
  Type* found = index < type.parameters.size() ? &resolve(type.parameters[index]) : nullptr;
  return found != nullptr && (found->kind != Type::kUnknown || found->size != 0) ? found : nullptr;
}

Type& TypeTable::read_attribute(Dwarf_Die die, uint32_t module, int depth) {
  return read(reference_in(die, module).die, module, depth + 1);
}

// While a type is being read it counts as unknown, so that damaged DWARF cannot put one inside itself.
Type& TypeTable::read(Dwarf_Die die, uint32_t module, int depth) {
  if (die.addr == nullptr || depth > kDeepestType) return unknown_;
  if (const auto [known, added] = by_entry_.try_emplace(die.addr, &unknown_); !added) return *known->second;
  Type& type = read_new(die, module, depth);
  by_entry_[die.addr] = &type;
  return type;
}

Type& TypeTable::read_new(Dwarf_Die die, uint32_t module, int depth) {
  if (const auto in_type_unit = symbols::reference_attribute(die, DW_AT_signature))
    return read(*in_type_unit, module, depth + 1);
  const uint64_t size = number_attribute(die, DW_AT_byte_size);
  switch (const int tag = dwarf_tag(&die)) {
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type:
    case DW_TAG_atomic_type:
      return read_attribute(die, module, depth);
    case DW_TAG_typedef:
      return read_typedef(die, module, depth);
    case DW_TAG_base_type:
    case DW_TAG_enumeration_type: {
      const bool is_byte = size == 1 && number_attribute(die, DW_AT_encoding) != DW_ATE_boolean;
      Type& type = add(is_byte ? Type::kByte : Type::kNumber, size);
      if (number_attribute(die, DW_AT_encoding) == DW_ATE_complex_float)
        type.alignment = std::clamp<uint64_t>(std::bit_floor(size / 2), 1, 2 * kPointerSize);
      type.name = type.own_name = symbols::string_attribute(die, DW_AT_name);
      return type;
    }
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type: {
      Type& type = add(Type::kPointer, kPointerSize);
      type.target = reference_in(die, module);
      const std::string_view name = symbols::string_attribute(die, DW_AT_name);
      type.path = name.substr(0, name.find('<'));
      return type;
    }
    case DW_TAG_array_type:
      return read_array(die, module, depth);
    default:
      return is_record_tag(tag) ? read_record(die, module, depth) : unknown_;
  }
}

Type& TypeTable::read_typedef(Dwarf_Die die, uint32_t module, int depth) {
  const std::string_view name = symbols::string_attribute(die, DW_AT_name);
  if (name == "uintptr_t" || name == "intptr_t") {  // numbers that are meant to hold addresses
    Type& type = add(Type::kUnknown, kPointerSize);
    type.name = name;
    return type;
  }
  Type& type = read_attribute(die, module, depth);
  if ((type.kind == Type::kRecord || type.kind == Type::kUnion) && type.own_name.empty())
    name_record(type, die);
  return type;
}

Type& TypeTable::read_array(Dwarf_Die die, uint32_t module, int depth) {
  Type& element = read_attribute(die, module, depth);
  uint64_t count = 1;
  symbols::for_each_child(die, [&](Dwarf_Die range) {
    Dwarf_Attribute attribute;
    Dwarf_Word length = 0;
    if (dwarf_formudata(dwarf_attr(&range, DW_AT_upper_bound, &attribute), &length) == 0) {
      length += 1 - number_attribute(range, DW_AT_lower_bound);
    } else {
      length = number_attribute(range, DW_AT_count);
    }
    if (__builtin_mul_overflow(count, length, &count)) count = 0;
  });
  // Fortran's arrays are descriptors, or begin at an index that is not stated.
  Dwarf_Die unit;
  const int language = dwarf_srclang(dwarf_diecu(&die, &unit, nullptr, nullptr));
  const bool is_fortran = language == DW_LANG_Fortran90 || language == DW_LANG_Fortran95 ||
                          language == DW_LANG_Fortran03 || language == DW_LANG_Fortran08;
  if (element.size == 0 || count > kLargestType / element.size || is_fortran) return unknown_;
  Type& type = add(Type::kArray, count * element.size);
  type.alignment = dwarf_hasattr(&die, DW_AT_GNU_vector) != 0 ? type.alignment : element.alignment;
  type.count = count;
  type.target.resolved = &element;
  type.has_destructor = element.has_destructor;
  type.begins_with_vtable = element.begins_with_vtable;
  return type;
}

void TypeTable::name_record(Type& type, Dwarf_Die die) {
  type.own_name = symbols::string_attribute(die, DW_AT_name);
  const std::vector<std::string_view> scopes = index.scopes_of(die);
  std::string prefix;
  for (const std::string_view scope : scopes) prefix.append(scope).append("::");
  const std::string_view outermost =
      scopes.empty() ? type.own_name.substr(0, type.own_name.find("::")) : scopes[0];
  Dwarf_Die unit;
  const bool is_rust = dwarf_srclang(dwarf_diecu(&die, &unit, nullptr, nullptr)) == DW_LANG_Rust;
  // Rust's tuples and wide pointers are structs outside any namespace.
  type.is_library = is_rust ? scopes.empty() || is_library_namespace(outermost)
                            : !scopes.empty() && (outermost == "std" || outermost == "__gnu_cxx");
  type.is_llvm = prefix.starts_with("std::__1::") || prefix.starts_with("std::__ndk1::");
  type.path = without_inline_namespaces(prefix).append(type.own_name.substr(0, type.own_name.find('<')));
  type.name = type.own_name.empty() ? "(unnamed struct)" : tidy_name(prefix.append(type.own_name));
  if (type.kind == Type::kUnknown && scopes.size() == 2) complete_string(type, scopes[1]);
}

Type& TypeTable::read_record(Dwarf_Die die, uint32_t module, int depth) {
  if (dwarf_hasattr(&die, DW_AT_byte_size) == 0) {
    if (const auto definition = index.definition_of(die, module))
      return read(definition->die, definition->module, depth + 1);
    Type& type = add(Type::kUnknown, 0);
    name_record(type, die);
    return type;
  }
  const auto kind = dwarf_tag(&die) == DW_TAG_union_type ? Type::kUnion : Type::kRecord;
  Type& type = add(kind, number_attribute(die, DW_AT_byte_size));
  name_record(type, die);
  // The name that is shown leaves out arguments, which a library may treat differently.
  const std::tuple key(type.name + std::string(type.own_name), type.size,
                       number_attribute(die, DW_AT_decl_line));
  if (const auto known = by_name_size_and_line_.find(key); known != by_name_size_and_line_.end()) {
    types_.pop_back();
    return *known->second;
  }
  read_children(type, die, module, depth);
  const uint64_t stated = number_attribute(die, DW_AT_alignment);
  type.alignment = std::has_single_bit(stated) && stated <= type.size ? stated : natural_alignment(type);
  const bool lacks_arguments = !type.parameters.empty() && type.name.find('<') == type.name.npos;
  if (!is_ambiguous_name(type.own_name) && !lacks_arguments) by_name_size_and_line_[key] = &type;
  return type;
}

void TypeTable::read_children(Type& type, Dwarf_Die die, uint32_t module, int depth) {
  const auto add_parameter = [&](Dwarf_Die parameter) {
    if (dwarf_tag(&parameter) == DW_TAG_template_type_parameter)
      type.parameters.push_back(reference_in(parameter, module));
  };
  symbols::for_each_child(die, [&](Dwarf_Die child) {
    const int tag = dwarf_tag(&child);
    add_parameter(child);
    if (tag == DW_TAG_GNU_template_parameter_pack) symbols::for_each_child(child, add_parameter);
    if (tag == DW_TAG_variant_part) read_cases(type, child, module, depth);
    if (tag == DW_TAG_subprogram && *symbols::string_attribute(child, DW_AT_name) == '~')
      type.has_destructor |= number_attribute(child, DW_AT_defaulted) != DW_DEFAULTED_in_class;
    if (tag != DW_TAG_member && tag != DW_TAG_inheritance) return;
    const auto member = read_member(child, module, depth);
    if (!member || member->offset > type.size) return;
    // A base may be larger than its share of the class, by its virtual bases.
    if (!member->is_base && member->type->size > type.size - member->offset) return;
    type.members.push_back(*member);
    type.has_destructor |= member->type->has_destructor;
    type.is_polymorphic |= member->name.starts_with("_vptr") || member->vtable_slot != 0 ||
                           (member->is_base && member->type->is_polymorphic);
    type.begins_with_vtable |=
        type.is_polymorphic || (member->offset == 0 && member->type->begins_with_vtable);
  });
}

// Empty for a static member. A bit-field is taken to lie at the start of its struct.
std::optional<Member> TypeTable::read_member(Dwarf_Die die, uint32_t module, int depth) {
  if (dwarf_hasattr(&die, DW_AT_declaration) != 0) return std::nullopt;
  Member member{.name = symbols::string_attribute(die, DW_AT_name),
                .type = &read_attribute(die, module, depth),
                .is_base = dwarf_tag(&die) == DW_TAG_inheritance};
  Dwarf_Attribute attribute;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_hasattr(&die, DW_AT_bit_size) != 0 ||
      dwarf_attr(&die, DW_AT_data_member_location, &attribute) == nullptr) {
    return member;
  }
  if (dwarf_getlocation(&attribute, &operations, &count) != 0 || count == 0) return std::nullopt;
  if (count == 1 && operations[0].atom == DW_OP_plus_uconst) {
    member.offset = operations[0].number;
    return member;
  }
  // For a virtual base, compilers write: dup, deref, a constant, minus, deref, plus.
  if (count != 6 || operations[3].atom != DW_OP_minus) return std::nullopt;
  const uint8_t constant = operations[2].atom;
  member.vtable_slot =
      constant >= DW_OP_lit0 && constant <= DW_OP_lit31 ? constant - DW_OP_lit0 : operations[2].number;
  return member;
}

void TypeTable::read_cases(Type& type, Dwarf_Die die, uint32_t module, int depth) {
  const auto tag_entry = symbols::reference_attribute(die, DW_AT_discr);
  if (const auto tag = tag_entry ? read_member(*tag_entry, module, depth) : std::nullopt) {
    type.tag_offset = tag->offset;
    type.tag_size = std::min(tag->type->size, kPointerSize);
  }
  symbols::for_each_child(die, [&](Dwarf_Die variant) {
    if (dwarf_tag(&variant) != DW_TAG_variant) return;
    symbols::for_each_child(variant, [&](Dwarf_Die child) {
      auto member = dwarf_tag(&child) == DW_TAG_member ? read_member(child, module, depth) : std::nullopt;
      if (!member || member->offset > type.size || member->type->size > type.size - member->offset) return;
      if (dwarf_hasattr(&variant, DW_AT_discr_value) != 0)
        member->tag = number_attribute(variant, DW_AT_discr_value);
      type.cases.push_back(*member);
    });
  });
}

std::string TypeTable::name_of(Type& type) {
  std::string suffix;
  Type* inner = &type;
  for (int depth = 0; depth < kDeepestType && (inner->kind == Type::kPointer || inner->kind == Type::kArray);
       ++depth) {
    suffix.insert(0, inner->kind == Type::kPointer ? "*" : "[" + std::to_string(inner->count) + "]");
    inner = &resolve(inner->target);
  }
  return (inner->name.empty() ? "void" : inner->name) + suffix;
}

// As is_same, for pointers and arrays too. A void* is like any pointer.
bool TypeTable::is_alike(Type& one, Type& other) {
  Type* left = &one;
  Type* right = &other;
  for (int depth = 0; depth < kDeepestType && left->kind == right->kind && left->size == right->size;
       ++depth) {
    if (left->kind != Type::kPointer && left->kind != Type::kArray) return is_same(*left, *right);
    left = &resolve(left->target);
    right = &resolve(right->target);
    if (left == &unknown_ || right == &unknown_) return true;
  }
  return false;
}

bool TypeTable::has_at(Type& outer, uint64_t offset, Type& inner) {
  std::vector<std::pair<Type*, uint64_t>> parts{{&outer, offset}};
  for (size_t next = 0; next < std::min(parts.size(), kMostAround); ++next) {
    const auto [type, rest] = parts[next];
    if (rest == 0 && is_alike(*type, inner)) return true;
    if (type->kind == Type::kArray)
      parts.emplace_back(type->target.resolved, rest % type->target.resolved->size);
    for (const Member& member : type->members) {
      if (rest - member.offset < member.type->size) parts.emplace_back(member.type, rest - member.offset);
    }
  }
  return false;
}

const std::vector<TypeTable::Around>* TypeTable::structs_around(Type& inner) {
  if (const auto known = around_.find(&inner); known != around_.end()) return known->second.get();
  auto all = std::make_unique<std::vector<Around>>(1, Around{&inner, 0});
  for (size_t next = 0; next < all->size() && all->size() <= kMostAround; ++next) {
    const Around part = (*all)[next];
    for (TypeRef reference : index.structs_around(part.type->own_name)) {
      Type& outer = resolve(reference);
      for (const Member& member : outer.members) {
        const Around found{&outer, member.offset + part.offset};
        const auto is_found = [&](const Around& other) {
          return other.offset == found.offset && is_same(*other.type, outer);
        };
        if (member.vtable_slot == 0 && is_same(*member.type, *part.type) &&
            std::ranges::none_of(*all, is_found))
          all->push_back(found);
      }
    }
  }
  all->erase(all->begin());
  if (all->size() >= kMostAround) all.reset();
  return (around_[&inner] = std::move(all)).get();
}

}  // namespace gyre::heap
