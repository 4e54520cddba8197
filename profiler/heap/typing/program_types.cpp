#include "profiler/heap/typing/program_types.h"

#include <dwarf.h>

#include "platform/cpu/frame_rule.h"

namespace gyre::heap {
namespace {

// A class's destructor, or another function of its own, is nearly always among so many of its virtual ones.
constexpr uint64_t kVirtualFunctionsTried = 16;

std::string_view name_of(Dwarf_Die variable) {
  return symbols::string_attribute(symbols::declaration_of(variable), DW_AT_name);
}

uint64_t register_in(const ThreadState& thread, size_t frame, int number) {
  constexpr uint64_t kUnknown = cpu::Registers::kUnknown;
  if (number == ModuleDwarf::Local::kCallFrame)
    return frame + 1 < thread.frames.size() ? thread.frames[frame + 1].sp : kUnknown;
  const bool is_kept =
      number == cpu::Registers::kSp || std::ranges::count(cpu::kPreservedRegisters, number) > 0;
  const bool is_known = number < cpu::Registers::kCount && (frame == 0 || is_kept);
  return is_known ? thread.frame_registers[frame].values[number] : kUnknown;
}

}  // namespace

ProgramTypes::ProgramTypes(const MemoryCopy& memory, const Modules& modules, Vtables& vtables)
    : memory_(memory), vtables_(vtables) {
  for (const auto& module : modules.all()) {
    if (module->file() == nullptr || module->is_c_library() || module->is_gyre()) continue;
    auto dwarf = ModuleDwarf::open(*module->file(), module->path(), module->root(), module->is_program());
    if (!dwarf) continue;
    for (const std::string_view symbol : module->thread_local_symbols()) dwarf->expect_thread_local(symbol);
    table.index.add(sources_.size(), *dwarf);
    sources_.push_back({module.get(), std::move(dwarf)});
  }
}

const ProgramTypes::Source* ProgramTypes::source_at(uint64_t address) const {
  const auto found = std::ranges::upper_bound(sources_, address, {},
                                              [](const Source& each) { return each.module->range().end; });
  return found != sources_.end() && found->module->range().contains(address) ? &*found : nullptr;
}

std::optional<Variable> ProgramTypes::variable_at(const Source& source, uint64_t base, uint64_t address,
                                                  bool is_thread_local) {
  for (const ModuleDwarf::Global& global : source.dwarf->globals_near(address - base, is_thread_local)) {
    const Variable variable{name_of(global.die), &table.type_of(global.die, index_of(source)),
                            base + global.address};
    if (variable.range().contains(address)) return variable;
  }
  return std::nullopt;
}

std::optional<Variable> ProgramTypes::global_at(uint64_t address) {
  const Source* source = source_at(address);
  return source == nullptr ? std::nullopt : variable_at(*source, source->module->bias(), address, false);
}

std::optional<Variable> ProgramTypes::thread_local_at(const ThreadMemory& thread, uint64_t address) {
  for (const Source& source : sources_) {
    const uint64_t start = source.module->thread_locals_of(memory_, thread.control_block);
    if (start == 0 || address - start >= source.module->thread_local_size()) continue;
    if (auto variable = variable_at(source, start, address, true)) return variable;
    const auto named = source.module->thread_local_at(address - start);
    const auto die =
        named ? source.dwarf->placeless_variable(named->symbol, named->range.size()) : std::nullopt;
    if (!die) return std::nullopt;
    return Variable{name_of(*die), &table.type_of(*die, index_of(source)), start + named->range.start};
  }
  return std::nullopt;
}

std::vector<Variable> ProgramTypes::locals_of(const ThreadState& thread, size_t frame) {
  const uint64_t code = thread.frames[frame].address;
  const Source* source = source_at(code);
  if (source == nullptr || frame >= thread.frame_registers.size()) return {};
  std::vector<Variable> variables;
  for (const ModuleDwarf::Local& local : source->dwarf->locals_at(code - source->module->bias())) {
    const uint64_t base = register_in(thread, frame, local.base);
    Type& type = table.type_of(local.die, index_of(*source));
    if (base == cpu::Registers::kUnknown || (local.is_in_register && type.size != kWord)) continue;
    const uint64_t place = base + local.offset;
    variables.push_back(
        {name_of(local.die), &type, local.is_indirect ? memory_.word(place) : place, local.is_in_register});
  }
  return variables;
}

Type* ProgramTypes::class_of_function(uint64_t address) {
  const Source* source = source_at(address);
  if (source == nullptr) return nullptr;
  const auto [known, added] = by_function_.try_emplace(address);
  const auto function = added ? source->dwarf->function_at(address - source->module->bias()) : std::nullopt;
  if (const auto scope = function ? table.index.class_of(*function) : std::nullopt)
    known->second = &table.resolve(*scope, index_of(*source));
  return known->second;
}

// Compilers and the demangler spell a template's arguments differently, so such a class is found by its
// functions.
Type* ProgramTypes::find_class(uint64_t vtable) {
  const std::string name = vtables_.class_of_vtable(vtable);
  if (name.empty()) return nullptr;
  const Source* source = source_at(vtable);
  if (auto definition = table.index.definition_named(name, source == nullptr ? kNone : index_of(*source)))
    return &table.resolve(*definition);
  for (uint64_t slot = 0; slot < kVirtualFunctionsTried; ++slot) {
    Type* type = class_of_function(vtables_.word(vtable + slot * kWord));
    if (type == nullptr || type->kind != Type::kRecord) continue;
    const std::string own(type->own_name.substr(0, type->own_name.find('<')));
    const bool is_template = own.size() < type->own_name.size();
    if (is_template ? tidy_name(name).starts_with(type->path + '<')
                    : name.ends_with("::" + own) || name == own)
      return type;
  }
  return nullptr;
}

Type* ProgramTypes::class_of_vtable(uint64_t vtable) {
  if (!vtables_.may_be_vtable(vtable)) return nullptr;
  if (const auto known = by_vtable_.find(vtable); known != by_vtable_.end()) return known->second;
  return by_vtable_[vtable] = find_class(vtable);
}

// Rust describes a vtable as a variable whose type names the one that it is for. Equal vtables are merged.
Type* ProgramTypes::type_behind_trait(uint64_t vtable) {
  const Source* source = source_at(vtable);
  if (source == nullptr) return nullptr;
  const auto [known, added] = by_vtable_.try_emplace(vtable);
  if (!added) return known->second;
  const uint64_t address = vtable - source->module->bias();
  for (const ModuleDwarf::Global& global : source->dwarf->globals_near(address, false)) {
    const auto own_type = symbols::reference_attribute(global.die, DW_AT_type);
    const auto behind =
        own_type ? symbols::reference_attribute(*own_type, DW_AT_containing_type) : std::nullopt;
    if (global.address != address || !behind) continue;
    Type& type = table.resolve(*behind, index_of(*source));
    if (known->second != nullptr && !is_same(*known->second, type)) return known->second = nullptr;
    known->second = &type;
  }
  return known->second;
}

}  // namespace gyre::heap
