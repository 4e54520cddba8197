#include "profiler/symbols/dwarf/split_units.h"

#include <dwarf.h>

#include <algorithm>
#include <filesystem>

#include "profiler/symbols/base/regular_file.h"

namespace gyre::symbols {
namespace {

// DWARF 5 has the id in the unit's header, and GNU's extension of DWARF 4 in an attribute.
uint64_t split_id_of(Dwarf_Die unit) {
  uint8_t type = 0;
  uint64_t id = 0;
  dwarf_cu_info(unit.cu, nullptr, &type, nullptr, nullptr, &id, nullptr, nullptr);
  return type == DW_UT_skeleton || type == DW_UT_split_compile ? id : 0;
}

}  // namespace

SplitUnits::SplitUnits(const DwarfFile& skeletons, std::vector<std::string> paths, std::string root)
    : skeletons_(skeletons), paths_(std::move(paths)), root_(std::move(root)) {}

std::vector<std::string> SplitUnits::in_both_roots(const std::vector<std::string>& paths) const {
  std::vector<std::string> all;
  const auto add = [&](const std::string& path) {
    if (std::ranges::count(all, path) == 0) all.push_back(path);
  };
  for (const std::string& path : paths) {
    if (root_ != "/") add(root_ + "/" + path);
    add(path);
  }
  return all;
}

void SplitUnits::open_packages() {
  std::vector<std::string> names;
  for (const std::string& path : paths_) {
    names.push_back(path + ".dwp");
    names.push_back("/usr/lib/debug" + path + ".dwp");
    if (path.ends_with(".debug")) names.push_back(std::filesystem::path(path).replace_extension(".dwp"));
  }
  for (const std::string& path : in_both_roots(names)) {
    if (auto package = DwarfPackage::open(ElfFile::open(open_regular_file(path))))
      packages_.push_back(std::move(package));
  }
}

// Where the compiler left the file, and where it is if it was moved along with the binary. The compiler's
// directory is relative in a reproducible build.
std::vector<std::string> SplitUnits::places_of(const std::string& name,
                                               const std::string& compiled_in) const {
  const std::filesystem::path file = name;
  std::vector<std::string> places;
  for (const std::filesystem::path binary : paths_) {
    for (const std::filesystem::path& place : {compiled_in / file, file, file.filename()})
      places.push_back(binary.parent_path() / place);
  }
  return in_both_roots(places);
}

std::optional<Dwarf_Die> SplitUnits::link(Dwarf_Die skeleton, const DwarfFile* file) {
  Dwarf_Die root;
  for (Dwarf_CU* unit = nullptr;
       file != nullptr && dwarf_get_units(file->get(), unit, &unit, nullptr, nullptr, &root, nullptr) == 0;) {
    if (root.addr == nullptr || split_id_of(root) != split_id_of(skeleton)) continue;
    units_.try_emplace(unit, skeleton, skeletons_, *file);
    return root;
  }
  return std::nullopt;
}

Dwarf_Die SplitUnits::full_unit(Dwarf_Die unit) {
  std::string name = string_attribute(unit, DW_AT_dwo_name);
  if (name.empty()) name = string_attribute(unit, DW_AT_GNU_dwo_name);
  if (name.empty() || split_id_of(unit) == 0) return unit;
  if (!std::exchange(has_opened_packages_, true)) open_packages();
  for (const auto& package : packages_) {
    if (const auto twin = link(unit, extracted_.emplace_back(package->extract(split_id_of(unit))).get()))
      return *twin;
  }
  for (const std::string& path : places_of(name, string_attribute(unit, DW_AT_comp_dir))) {
    const auto [file, is_new] = files_.try_emplace(path);
    if (const auto elf = is_new ? ElfFile::open(open_regular_file(path)) : nullptr)
      file->second = DwarfFile::open_split(*elf);
    if (const auto twin = link(unit, file->second.get())) return *twin;
  }
  return unit;
}

const SplitUnit* SplitUnits::find(Dwarf_CU* unit) const {
  const auto found = units_.find(unit);
  return found == units_.end() ? nullptr : &found->second;
}

bool SplitUnits::is_intact() const { return std::ranges::all_of(packages_, &DwarfPackage::is_intact); }

}  // namespace gyre::symbols
