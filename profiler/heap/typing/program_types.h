#pragma once

#include "profiler/heap/memory/thread_memory.h"
#include "profiler/heap/memory/vtables.h"
#include "profiler/heap/types/layouts.h"
#include "profiler/symbols/base/mapping_guard.h"

namespace gyre::heap {

struct Variable {
  std::string_view name;
  Type* type;
  uint64_t address;  // or its value, if it is in a register
  bool is_in_register = false;

  AddressRange range() const { return {address, address + (is_in_register ? 0 : type->size)}; }
};

// The types of all modules of a process, by the addresses at which the process has things.
class ProgramTypes {
 public:
  // Reads the DWARF of each module but the C library, whose blocks are its own affair.
  ProgramTypes(const MemoryCopy& memory, const Modules& modules, Vtables& vtables);

  Vtables& vtables() const { return vtables_; }
  bool is_empty() const { return sources_.empty(); }

  std::optional<Variable> global_at(uint64_t address);
  std::optional<Variable> thread_local_at(const ThreadMemory& thread, uint64_t address);
  std::vector<Variable> locals_of(const ThreadState& thread, size_t frame);

  // These are null if there is no such type in the DWARF.
  Type* class_of_vtable(uint64_t vtable);
  Type* class_of_function(uint64_t address);
  Type* type_behind_trait(uint64_t vtable);

  TypeTable table;
  Layouts layouts{table};

 private:
  struct Source {
    Module* module;
    std::unique_ptr<ModuleDwarf> dwarf;
  };

  const Source* source_at(uint64_t address) const;
  uint32_t index_of(const Source& source) const { return &source - sources_.data(); }
  std::optional<Variable> variable_at(const Source& source, uint64_t base, uint64_t address,
                                      bool is_thread_local);
  Type* find_class(uint64_t vtable);

  const symbols::MappingGuard guard_;
  const MemoryCopy& memory_;
  Vtables& vtables_;
  std::vector<Source> sources_;  // in order of address
  absl::flat_hash_map<uint64_t, Type*> by_vtable_;
  absl::flat_hash_map<uint64_t, Type*> by_function_;
};

}  // namespace gyre::heap
