#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "profiler/symbols/dwarf/dwarf_package.h"
#include "profiler/symbols/dwarf/split_unit.h"

namespace gyre::symbols {

// With split DWARF, a binary has only a skeleton of each unit. This finds the rest, in a .dwp package or in
// the unit's own .dwo file, and takes it only if its id is the skeleton's.
//
// libdw can do part of that. But before version 0.191 it reads no package, it does not look under the root
// directory of another process, and it maps files that the next build will overwrite.
class SplitUnits {
 public:
  // `paths` are those of the binary and of its debug file, in a process with the root directory `root`.
  SplitUnits(const DwarfFile& skeletons, std::vector<std::string> paths, std::string root);

  // The entry that has a unit's functions: its twin if `unit` is a skeleton and that is found, or else
  // `unit`.
  Dwarf_Die full_unit(Dwarf_Die unit);
  // Null unless `unit` is such a twin.
  const SplitUnit* find(Dwarf_CU* unit) const;
  // False once a file has changed that is read through a mapping.
  bool is_intact() const;

 private:
  std::vector<std::string> in_both_roots(const std::vector<std::string>& paths) const;
  void open_packages();
  std::vector<std::string> places_of(const std::string& name, const std::string& compiled_in) const;
  std::optional<Dwarf_Die> link(Dwarf_Die skeleton, const DwarfFile* file);

  const DwarfFile& skeletons_;
  const std::vector<std::string> paths_;
  const std::string root_;
  bool has_opened_packages_ = false;
  std::vector<std::unique_ptr<DwarfPackage>> packages_;
  std::vector<std::unique_ptr<DwarfFile>> extracted_;
  std::map<std::string, std::unique_ptr<DwarfFile>> files_;  // by path. After LTO, one has many units.
  absl::flat_hash_map<Dwarf_CU*, SplitUnit> units_;
};

}  // namespace gyre::symbols
