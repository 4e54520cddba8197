#include "platform/unwind/rule_derivation.h"

#include <cstring>

#include "platform/cpu/instructions.h"
#include "platform/unwind/table_step.h"

namespace gyre {
namespace {

using cpu::Registers;
using cpu::UnwindRule;

// An address space in which a load from a symbolic address succeeds, and yields a new symbol.
class SymbolicSpace final : public AddressSpace {
 public:
  explicit SymbolicSpace(AddressSpace& real) : real_(real) {}

  // Symbols are far apart, and far from any real address. The first stand for the registers, by DWARF number.
  static constexpr uintptr_t symbol(int index) {
    return (uintptr_t{1} << 60) + (uintptr_t{1} << 40) * (index + 1);
  }

  bool read(uintptr_t address, void* bytes, size_t size) override {
    if (address < symbol(-1)) return real_.read(address, bytes, size);
    if (size != sizeof(uintptr_t) || load_count_ == kMaxLoads) return false;
    const uintptr_t value = symbol(Registers::kCount + load_count_);
    loads_[load_count_++] = address;
    std::memcpy(bytes, &value, size);
    return true;
  }

  bool find_module(uintptr_t, LoadedModule&) override { return false; }

  // The address that `value` was loaded from, or 0.
  uintptr_t source_of(uintptr_t value) const {
    for (int i = 0; i < load_count_; ++i) {
      if (value == symbol(Registers::kCount + i)) return loads_[i];
    }
    return 0;
  }

 private:
  static constexpr int kMaxLoads = 48;

  AddressSpace& real_;
  uintptr_t loads_[kMaxLoads] = {};
  int load_count_ = 0;
};

}  // namespace

UnwindRule derive_rule(AddressSpace& space, const LoadedModule& module, uintptr_t ip, bool interrupted) {
  if (!interrupted && !cpu::follows_call(space, ip)) {
    const auto next = find_table_entry(space, module, ip);
    if (next && next->function_start == ip) return {.kind = UnwindRule::kStackBottom};
  }
  Registers registers{{{}, interrupted}};
  for (int number = 0; number < Registers::kCount; ++number)
    registers.values[number] = SymbolicSpace::symbol(number);
  registers.values[Registers::kIp] = ip;
  const auto entry = find_table_entry(space, module, address_in_function(registers));
  if (!entry) return cpu::guess_rule(space, ip, interrupted);
  SymbolicSpace symbolic(space);
  if (!step_by_table(symbolic, *entry, registers)) return {.kind = UnwindRule::kComplex};
  return cpu::read_rule(registers, symbolic);
}

}  // namespace gyre
