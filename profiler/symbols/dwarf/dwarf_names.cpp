#include "profiler/symbols/dwarf/dwarf_names.h"

#include <dwarf.h>

#include <algorithm>

#include "profiler/symbols/elf/demangle.h"

namespace gyre::symbols {
namespace {

// Damaged DWARF may have cycles, and types that double at every level.
constexpr int kMaxDepth = 64;
constexpr size_t kMaxQualifiedName = 16 << 10;

constexpr std::pair<std::string_view, std::string_view> kTypeSpellings[] = {
    {"short int", "short"},
    {"short unsigned int", "unsigned short"},
    {"long int", "long"},
    {"long unsigned int", "unsigned long"},
    {"long long int", "long long"},
    {"long long unsigned int", "unsigned long long"},
    {"__int128 unsigned", "unsigned __int128"}};

bool is_class(Dwarf_Die die) {
  const int tag = dwarf_tag(&die);
  return tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

uint64_t language_of(Dwarf_Die die) {
  Dwarf_Die unit;
  return dwarf_diecu(&die, &unit, nullptr, nullptr) == nullptr ? 0 : number_attribute(unit, DW_AT_language);
}

bool is_cpp(uint64_t language) {
  return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
         language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
}

// Without typedefs, and without a `const` on the outside, which is no part of a signature.
std::optional<Dwarf_Die> bare_type_of(Dwarf_Die die) {
  auto type = reference_attribute(die, DW_AT_type);
  for (int i = 0; type && i < kMaxDepth; ++i) {
    const int tag = dwarf_tag(&*type);
    if (tag != DW_TAG_typedef && tag != DW_TAG_const_type && tag != DW_TAG_restrict_type) break;
    type = reference_attribute(*type, DW_AT_type);
  }
  return type;
}

bool is_const_method(Dwarf_Die function) {
  bool is_const = false;
  for_each_child(function, [&](Dwarf_Die child) {
    if (dwarf_tag(&child) != DW_TAG_formal_parameter || dwarf_hasattr(&child, DW_AT_artificial) == 0) return;
    const auto pointer = bare_type_of(child);
    auto object = pointer ? reference_attribute(*pointer, DW_AT_type) : std::nullopt;
    is_const |= object && dwarf_tag(&*object) == DW_TAG_const_type;
  });
  return is_const;
}

// The end of a chain of links.
Dwarf_Die follow(Dwarf_Die die, std::initializer_list<unsigned> links) {
  for (int i = 0; i < kMaxDepth; ++i) {
    Dwarf_Attribute link;
    Dwarf_Die target;
    const bool linked =
        std::ranges::any_of(links, [&](unsigned name) { return dwarf_attr(&die, name, &link) != nullptr; });
    if (!linked || dwarf_formref_die(&link, &target) == nullptr) break;
    die = target;
  }
  return die;
}

// A copy may have lost parameters, and with type units a declaration has none.
Dwarf_Die definition_of(Dwarf_Die die) { return follow(die, {DW_AT_abstract_origin}); }

}  // namespace

Dwarf_Die declaration_of(Dwarf_Die die) { return follow(die, {DW_AT_abstract_origin, DW_AT_specification}); }

std::optional<std::string> DwarfNames::from_mangled_name(Dwarf_Die function) {
  for (const unsigned attribute : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name}) {
    const char* symbol = string_attribute(function, attribute);
    if (is_mangled(symbol)) return function_name(symbol);
  }
  return std::nullopt;
}

std::string DwarfNames::function(Dwarf_Die die) {
  if (auto name = from_mangled_name(die)) return *std::move(name);
  const Dwarf_Die declaration = declaration_of(die);
  // What `dwz` has moved to a shared unit has no language of its own.
  const uint64_t language = language_of(declaration) != 0 ? language_of(declaration) : language_of(die);
  const std::string name = string_attribute(die, DW_AT_name);
  if (name.empty()) return "";
  if (language == DW_LANG_Rust) return prefix_of(declaration) + name;
  return is_cpp(language) ? name_of(definition_of(die)) : name;
}

std::optional<Dwarf_Die> DwarfNames::scope_of(Dwarf_Die die) {
  Dwarf_Die current;
  if (dwarf_diecu(&die, &current, nullptr, nullptr) == nullptr) return std::nullopt;
  std::optional<Dwarf_Die> scope;
  for (int i = 0; i < kMaxDepth; ++i) {
    const auto [known, added] = children_.try_emplace(current.addr);
    std::vector<void*>& children = known->second;
    if (added) for_each_child(current, [&](Dwarf_Die child) { children.push_back(child.addr); });
    const auto after = std::ranges::upper_bound(children, die.addr);
    if (after == children.begin()) break;
    if (after[-1] == die.addr) return scope;
    if (dwarf_die_addr_die(dwarf_cu_getdwarf(die.cu), after[-1], &current) == nullptr) break;
    if (dwarf_tag(&current) != DW_TAG_lexical_block) scope = current;
  }
  return std::nullopt;
}

const std::string& DwarfNames::name_of(Dwarf_Die die) {
  if (!names_.try_emplace(die.addr, "?").second || depth_ == kMaxDepth) return names_[die.addr];
  ++depth_;
  std::string name =
      dwarf_tag(&die) == DW_TAG_subprogram ? spell_function(definition_of(die)) : spell(declaration_of(die));
  --depth_;
  name.resize(std::min(name.size(), kMaxQualifiedName));
  return names_[die.addr] = std::move(name);
}

std::string DwarfNames::spell(Dwarf_Die die) {
  const std::string name = string_attribute(die, DW_AT_name);
  switch (dwarf_tag(&die)) {
    case DW_TAG_namespace:
      return prefix_of(die) + (name.empty() ? "(anonymous namespace)" : name);
    case DW_TAG_base_type: {
      const auto* spelling =
          std::ranges::find(kTypeSpellings, name, [](const auto& pair) { return pair.first; });
      return spelling == std::end(kTypeSpellings) ? name : std::string(spelling->second);
    }
    case DW_TAG_typedef: {
      const auto type = reference_attribute(die, DW_AT_type);
      const bool names_it = type && is_class(*type) && *string_attribute(*type, DW_AT_name) == '\0';
      return names_it ? prefix_of(die) + name : type_of(die);
    }
    case DW_TAG_restrict_type:
      return type_of(die);
    case DW_TAG_const_type:
      return type_of(die) + " const";
    case DW_TAG_volatile_type:
      return type_of(die) + " volatile";
    case DW_TAG_array_type:
      return type_of(die) + " []";
    case DW_TAG_pointer_type:
      return spell_pointer(die, "*");
    case DW_TAG_reference_type:
      return spell_pointer(die, "&");
    case DW_TAG_rvalue_reference_type:
      return spell_pointer(die, "&&");
    case DW_TAG_ptr_to_member_type:
      return spell_pointer(die, "::*");
    default:
      if (const auto type = reference_attribute(die, DW_AT_signature)) return name_of(*type);
      return prefix_of(die) + (name.empty() ? spell_unnamed_class(die) : name);
  }
}

std::string DwarfNames::spell_function(Dwarf_Die die) {
  if (auto name = from_mangled_name(die)) return *std::move(name);
  std::string name = string_attribute(die, DW_AT_name);
  const std::string prefix = prefix_of(declaration_of(die));
  if (prefix.empty() && dwarf_hasattr_integrate(&die, DW_AT_external) != 0 &&
      name.find('<') == std::string::npos) {
    return name;  // `main`, or extern "C"
  }
  return prefix + name + parameters_of(die) + (is_const_method(die) ? " const" : "");
}

std::string DwarfNames::spell_unnamed_class(Dwarf_Die die) {
  std::optional<Dwarf_Die> call;
  for_each_child(die, [&](Dwarf_Die member) {
    if (std::string_view(string_attribute(member, DW_AT_name)).starts_with("operator()")) call = member;
  });
  return call ? "{lambda" + parameters_of(*call) + "}" : "{unnamed type}";
}

std::string DwarfNames::spell_pointer(Dwarf_Die die, const char* sign) {
  auto target = bare_type_of(die);
  if (!target || dwarf_tag(&*target) != DW_TAG_subroutine_type) return type_of(die) + sign;
  const std::string result = type_of(*target);
  return result + " (" + sign + ")" + parameters_of(*target);
}

std::string DwarfNames::prefix_of(Dwarf_Die die) {
  const auto scope = scope_of(die);
  return scope ? name_of(*scope) + "::" : "";
}

std::string DwarfNames::type_of(Dwarf_Die die) {
  const auto type = reference_attribute(die, DW_AT_type);
  if (type) return name_of(*type);
  // A package of split DWARF has its type units apart from the unit that refers to them.
  return dwarf_hasattr_integrate(&die, DW_AT_type) != 0 ? "?" : "void";
}

std::string DwarfNames::parameters_of(Dwarf_Die function) {
  std::string list;
  const auto add = [&](Dwarf_Die parameter) {
    const int tag = dwarf_tag(&parameter);
    if (list.size() > kMaxQualifiedName || dwarf_hasattr(&parameter, DW_AT_artificial) != 0) return;
    if (tag != DW_TAG_formal_parameter && tag != DW_TAG_unspecified_parameters) return;
    std::string type = tag == DW_TAG_formal_parameter ? type_of(parameter) : "...";
    if (type.ends_with(" const")) type.resize(type.rfind(' '));
    list += (list.empty() ? "" : ", ") + type;
  };
  for_each_child(function, [&](Dwarf_Die child) {
    if (dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack) for_each_child(child, add);
    add(child);
  });
  return "(" + list + ")";
}

}  // namespace gyre::symbols
