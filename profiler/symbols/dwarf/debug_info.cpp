#include "profiler/symbols/dwarf/debug_info.h"

#include <dwarf.h>

#include <filesystem>

#include "profiler/symbols/elf/demangle.h"

namespace gyre::symbols {
namespace {

bool has_suffix(const std::optional<Symbol>& symbol, std::string_view suffix) {
  return symbol && symbol->name.find(suffix) != std::string_view::npos;
}

// GCC splits a function into a head and a part, and may inline the part again. It describes that as a call of
// the function by itself, made from the place where the function is declared. A true recursion is in its
// body.
bool is_split_off_part(Dwarf_Die call, Dwarf_Die caller) {
  return declaration_of(call).addr == declaration_of(caller).addr &&
         number_attribute(call, DW_AT_call_line) == number_attribute(call, DW_AT_decl_line) &&
         number_attribute(call, DW_AT_call_column) == number_attribute(call, DW_AT_decl_column);
}

}  // namespace

DebugInfo::DebugInfo(std::unique_ptr<DwarfFile> file, const ElfFile& elf, const SymbolTable& symbols,
                     std::vector<std::string> paths, std::string root)
    : file_(std::move(file)),
      symbols_(symbols),
      split_units_(*file_, std::move(paths), std::move(root)),
      index_(*file_, split_units_, elf) {}

std::vector<SourceFrame> DebugInfo::frames_at(uint64_t address) {
  const auto place = index_.find(address);
  if (!place) return {};
  const auto symbol = symbols_.find(address);
  const std::vector<Dwarf_Die>& functions = place->functions;
  std::vector<SourceFrame> frames;
  for (size_t i = 0; i < std::max<size_t>(functions.size(), 1); ++i) {
    const Position running = i + 1 < functions.size()
                                 ? position_in(functions[i + 1], DW_AT_call_file, DW_AT_call_line)
                                 : position_at(place->unit, address);
    Position definition = functions.empty() ? Position() : definition_of(functions[i]);
    if (definition.line == 0 && i == 0 && symbol) {  // assembly and Go do not say where a function begins
      const Position entry = position_at(place->unit, symbol->range.start);
      if (definition.file.empty() || definition.file == entry.file) definition = entry;
    }
    if (definition.file.empty()) definition = {running.file, 0};
    std::string name = functions.empty() ? ""
                       : i == 0          ? real_function_name(functions[0], symbol)
                                         : inlined_function_name(functions[i]);
    if (i > 0 && name.empty()) continue;
    const uint32_t line = running.file == definition.file ? running.line : 0;
    if (i > 0 && is_split_off_part(functions[i], functions[i - 1])) {
      frames.back().line = line;
      continue;
    }
    frames.push_back({std::move(name), std::move(definition.file), definition.line, line});
  }
  return frames;
}

// The symbol table knows the public name. A cold part is named after one of the aliases only.
std::string DebugInfo::real_function_name(Dwarf_Die function, const std::optional<Symbol>& symbol) {
  if (!symbol) return names_.function(function);
  const auto entry = has_suffix(symbol, ".cold") ? index_.entry_of(function) : std::nullopt;
  const auto hot_part = entry ? symbols_.find(*entry) : std::nullopt;
  return function_name(hot_part.value_or(*symbol).name);
}

// A function must have one name, whether it was inlined or called.
std::string DebugInfo::inlined_function_name(Dwarf_Die call) {
  if (auto name = DwarfNames::from_mangled_name(call)) return *std::move(name);
  const auto entry = index_.entry_of_copy(call);
  const auto symbol = entry ? symbols_.find(*entry) : std::nullopt;
  std::string name = names_.function(call);
  // The linker may have merged that copy with another function that has the same code.
  const std::string_view plain = string_attribute(call, DW_AT_name);
  if (!symbol) return name;
  std::string known = function_name(symbol->name);
  const bool same = is_mangled(symbol->name)
                        ? known.find(plain.substr(0, plain.find('<'))) != std::string::npos
                        : plain.ends_with(known) || known.ends_with("::" + std::string(plain));
  return same ? known : name;
}

DebugInfo::Position DebugInfo::definition_of(Dwarf_Die function) {
  Position position = position_in(function, DW_AT_decl_file, DW_AT_decl_line);
  if (!position.file.empty()) return position;
  // A lambda, like a member that the compiler wrote, is where its class is.
  const auto scope = names_.scope_of(declaration_of(function));
  return scope ? position_in(*scope, DW_AT_decl_file, DW_AT_decl_line) : position;
}

DebugInfo::LineTable DebugInfo::line_table_of(Dwarf_Die unit) {
  const auto [known, added] = line_tables_.try_emplace(unit.cu);
  LineTable& table = known->second;
  if (!added || (dwarf_getsrclines(&unit, &table.rows, &table.size) == 0 &&
                 dwarf_getsrcfiles(&unit, &table.files, nullptr) == 0)) {
    return table;
  }
  // Clang can keep inlined calls in a skeleton too. In DWARF 4, libdw then takes it for a split unit, which
  // has no lines.
  Dwarf_Off next = 0;
  if (dwarf_hasattr(&unit, DW_AT_GNU_dwo_name) == 0 ||
      dwarf_next_lines(dwarf_cu_getdwarf(unit.cu), number_attribute(unit, DW_AT_stmt_list), &next, &unit.cu,
                       &table.files, nullptr, &table.rows, &table.size) != 0) {
    table = {};
  }
  return table;
}

DebugInfo::Position DebugInfo::position_in(Dwarf_Die die, unsigned file_attribute, unsigned line_attribute) {
  Dwarf_Attribute attribute;
  Dwarf_Word index = 0;
  Dwarf_Half version = 0;
  Dwarf_Die unit;
  // The index is into the table of the attribute's own unit, and 0 means "none" before DWARF 5.
  if (dwarf_formudata(dwarf_attr_integrate(&die, file_attribute, &attribute), &index) != 0 ||
      dwarf_cu_info(attribute.cu, &version, nullptr, &unit, nullptr, nullptr, nullptr, nullptr) != 0 ||
      (index == 0 && version < 5)) {
    return {};
  }
  if (const SplitUnit* split = split_units_.find(attribute.cu)) unit = split->skeleton();
  return {full_path(unit, dwarf_filesrc(line_table_of(unit).files, index, nullptr, nullptr)),
          static_cast<uint32_t>(number_attribute(die, line_attribute))};
}

DebugInfo::Position DebugInfo::position_at(Dwarf_Die unit, uint64_t address) {
  const LineTable table = line_table_of(unit);
  size_t after = 0;
  for (size_t end = table.size; after < end;) {
    const size_t middle = after + (end - after) / 2;
    Dwarf_Addr start = 0;
    dwarf_lineaddr(dwarf_onesrcline(table.rows, middle), &start);
    if (start <= address) {
      after = middle + 1;
    } else {
      end = middle;
    }
  }
  Dwarf_Line* row = after == 0 ? nullptr : dwarf_onesrcline(table.rows, after - 1);
  int line = 0;
  bool is_gap = false;
  if (dwarf_lineno(row, &line) != 0 || dwarf_lineendsequence(row, &is_gap) != 0 || is_gap) return {};
  return {full_path(unit, dwarf_linesrc(row, nullptr, nullptr)), static_cast<uint32_t>(line)};
}

std::string DebugInfo::full_path(Dwarf_Die unit, const char* path) {
  if (path == nullptr) return "";
  const char* directory = string_attribute(unit, DW_AT_comp_dir);
  const auto [known, added] = paths_.try_emplace({directory, path});
  if (added) {
    // libdw has already put the directory before some paths, and it may itself be relative.
    const bool joined = std::string_view(path).starts_with(std::string(directory) + "/");
    known->second = (std::filesystem::path(joined ? "" : directory) / path).lexically_normal();
  }
  return known->second;
}

}  // namespace gyre::symbols
