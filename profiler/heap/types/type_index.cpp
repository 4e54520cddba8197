#include "profiler/heap/types/type_index.h"

#include <absl/hash/hash.h>
#include <dwarf.h>

#include <algorithm>

namespace gyre::heap {
namespace {

using symbols::for_each_child;
using symbols::reference_attribute;
using symbols::string_attribute;

constexpr int kDeepestScope = 48;

std::string_view name_of_scope(Dwarf_Die scope) {
  const std::string_view name = string_attribute(scope, DW_AT_name);
  return name.empty() && dwarf_tag(&scope) == DW_TAG_namespace ? "(anonymous namespace)" : name;
}

// The name of a member's type if that is a struct: its own, or else that of its typedef.
std::string_view struct_name_of(Dwarf_Die member) {
  std::string_view name;
  auto type = reference_attribute(member, DW_AT_type);
  for (int depth = 0; type && depth < kDeepestScope; ++depth, type = reference_attribute(*type, DW_AT_type)) {
    const int tag = dwarf_tag(&*type);
    if (const std::string_view own = string_attribute(*type, DW_AT_name); !own.empty()) name = own;
    if (is_record_tag(tag)) return name;
    if (tag != DW_TAG_typedef && tag != DW_TAG_const_type && tag != DW_TAG_volatile_type) break;
  }
  return {};
}

}  // namespace

bool is_record_tag(int tag) {
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

bool is_library_namespace(std::string_view name) {
  return name == "std" || name == "__gnu_cxx" || name == "core" || name == "alloc" || name == "hashbrown";
}

TypeIndex::Scope TypeIndex::Scope::enter(std::string_view name) const {
  return {absl::HashOf(key, name), is_library || (depth == 0 && name == "std"), depth + 1};
}

void TypeIndex::add(uint32_t module, ModuleDwarf& dwarf) {
  module_ = module;
  dwarf_ = &dwarf;
  dwarf.for_each_unit([&](Dwarf_Die unit) {
    // Rust has no intrusive structs to speak of, so none of its types is noted as being around another.
    add_children(unit, {.is_library = dwarf_srclang(&unit) == DW_LANG_Rust});
  });
}

void TypeIndex::add_children(Dwarf_Die parent, Scope scope) {
  if (scope.depth >= kDeepestScope) return;
  for_each_child(parent, [&](Dwarf_Die child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_variable) {
      dwarf_->add_variable(child);
    } else if (tag == DW_TAG_subprogram) {
      if (dwarf_hasattr(&child, DW_AT_declaration) == 0) add_statics(child, 0);
    } else if (tag == DW_TAG_namespace) {
      add_children(child, scope.enter(name_of_scope(child)));
    } else if (tag == DW_TAG_typedef && scope.depth == 0) {
      auto record = reference_attribute(child, DW_AT_type);
      if (record && is_record_tag(dwarf_tag(&*record)) && name_of_scope(*record).empty())
        add_record(child, *record, scope.enter(name_of_scope(child)));
    } else if (is_record_tag(tag) && dwarf_haschildren(&child) == 1) {
      // A nested class that is defined outside its outer one refers to its declaration there.
      Scope own = dwarf_hasattr(&child, DW_AT_specification) != 0 ? scope_around(child) : scope;
      own = own.enter(name_of_scope(child));
      own.depth = std::max(own.depth, scope.depth + 1);
      if (!name_of_scope(child).empty()) add_record(child, child, own);
      add_children(child, own);
    }
  });
}

void TypeIndex::add_statics(Dwarf_Die function, int depth) {
  for_each_child(function, [&](Dwarf_Die child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_variable) dwarf_->add_variable(child);
    if (tag == DW_TAG_lexical_block && depth < kDeepestScope) add_statics(child, depth + 1);
  });
}

void TypeIndex::add_record(Dwarf_Die named, Dwarf_Die record, Scope scope) {
  if (dwarf_hasattr(&record, DW_AT_byte_size) == 0) return;
  const Definition added{{named, module_},
                         symbols::number_attribute(record, DW_AT_byte_size),
                         symbols::number_attribute(record, DW_AT_decl_line)};
  std::vector<Definition>& known = definitions_[scope.key];
  const auto is_alike = [&](const Definition& other) {
    return other.size == added.size && other.line == added.line && other.type.module == module_;
  };
  if (std::ranges::any_of(known, is_alike)) return;
  known.push_back(added);
  if (scope.is_library || dwarf_tag(&record) == DW_TAG_union_type) return;
  for_each_child(record, [&](Dwarf_Die member) {
    const int tag = dwarf_tag(&member);
    const std::string_view inner =
        tag == DW_TAG_member || tag == DW_TAG_inheritance ? struct_name_of(member) : "";
    if (inner.empty()) return;
    std::vector<TypeRef>& around = structs_around_[inner];
    if (around.empty() || around.back().die.addr != named.addr) around.push_back(added.type);
  });
}

std::vector<std::string_view> TypeIndex::scopes_of(Dwarf_Die die) {
  std::vector<std::string_view> scopes;
  for (auto scope = names_.scope_of(symbols::declaration_of(die)); scope && scopes.size() < kDeepestScope;
       scope = names_.scope_of(symbols::declaration_of(*scope))) {
    if (dwarf_tag(&*scope) == DW_TAG_subprogram) break;
    scopes.insert(scopes.begin(),
                  name_of_scope(reference_attribute(*scope, DW_AT_signature).value_or(*scope)));
  }
  return scopes;
}

std::optional<Dwarf_Die> TypeIndex::class_of(Dwarf_Die function) {
  auto scope = names_.scope_of(symbols::declaration_of(function));
  return scope && is_record_tag(dwarf_tag(&*scope)) ? scope : std::nullopt;
}

TypeIndex::Scope TypeIndex::scope_around(Dwarf_Die die) {
  Scope scope;
  for (const std::string_view name : scopes_of(die)) scope = scope.enter(name);
  return scope;
}

std::optional<TypeRef> TypeIndex::find(uint64_t key, uint32_t module) const {
  const auto found = definitions_.find(key);
  if (found == definitions_.end()) return std::nullopt;
  const bool has_own =
      std::ranges::any_of(found->second, [&](const Definition& each) { return each.type.module == module; });
  const Definition* chosen = nullptr;
  for (const Definition& each : found->second) {
    if (has_own && each.type.module != module) continue;
    if (chosen != nullptr && (chosen->size != each.size || chosen->line != each.line)) return std::nullopt;
    chosen = &each;
  }
  return chosen == nullptr ? std::nullopt : std::optional(chosen->type);
}

std::optional<TypeRef> TypeIndex::definition_of(Dwarf_Die declaration, uint32_t module) {
  return find(scope_around(declaration).enter(name_of_scope(declaration)).key, module);
}

std::optional<TypeRef> TypeIndex::definition_named(std::string_view name, uint32_t module) const {
  Scope scope;
  size_t start = 0;
  for (size_t at = 0, open = 0; at < name.size(); ++at) {
    if (name[at] == '<' || name[at] == '(') ++open;
    if (name[at] == '>' || name[at] == ')') --open;
    if (open != 0 || !name.substr(at).starts_with("::")) continue;
    scope = scope.enter(name.substr(start, at - start));
    start = ++at + 1;
  }
  return find(scope.enter(name.substr(start)).key, module);
}

std::span<const TypeRef> TypeIndex::structs_around(std::string_view own_name) const {
  const auto found = structs_around_.find(own_name);
  return found == structs_around_.end() ? std::span<const TypeRef>() : found->second;
}

}  // namespace gyre::heap
