#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>

#include "profiler/heap/memory/blocks.h"
#include "profiler/heap/memory/modules.h"

namespace gyre::heap {

// Names blocks by their vtables: through the type information that a vtable points to, which stripping
// leaves in place, or else through its symbol.
class Vtables {
 public:
  Vtables(const MemoryCopy& memory, const Modules& modules) : memory_(memory), modules_(modules) {}

  // "shop::Session", or "shop::Session[]" for the result of new[]. Empty if the block has no vtable.
  std::string class_of(const Block& block);
  bool may_be_vtable(uint64_t value) const { return value % kWord == 0 && modules_.find(value) != nullptr; }
  // Empty unless an object that begins with `vtable` is a whole one, and not a base in another.
  const std::string& class_of_vtable(uint64_t vtable);
  // A word of a module, from the process or else from the file.
  uint64_t word(uint64_t address) const;

 private:
  std::string from_type_info(uint64_t vtable) const;
  std::string from_symbol(uint64_t vtable) const;
  std::string mangled_name(uint64_t vtable) const;

  const MemoryCopy& memory_;
  const Modules& modules_;
  absl::flat_hash_map<uint64_t, std::string> classes_;
};

}  // namespace gyre::heap
