// libunwind can only apply a rule, not tell it. So it is made to step a frame whose registers hold
// symbols in place of values, and the rule is read from what comes out.
#include "platform/x86_64/unwind_rule.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "platform/x86_64/instructions.h"
#include "platform/x86_64/libunwind.h"

namespace gyre::cpu {
namespace {

// Symbols are far apart, and far from any real address. One stands for each register, and a new
// one for each word loaded from a symbolic address.
constexpr uintptr_t symbol(int index) { return (uintptr_t{1} << 60) + (uintptr_t{1} << 40) * (index + 1); }

constexpr uintptr_t kSp = symbol(Registers::kSp);
constexpr uintptr_t kFp = symbol(Registers::kFp);

std::optional<int32_t> offset_from(uintptr_t base, uintptr_t value) {
  const auto offset = static_cast<intptr_t>(value - base);
  if (offset != static_cast<int32_t>(offset)) return std::nullopt;
  return static_cast<int32_t>(offset);
}

class SymbolicSpace final : public AddressSpace {
 public:
  explicit SymbolicSpace(AddressSpace& real) : real_(real) {}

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

UnwindRule classify(const Registers& caller, const SymbolicSpace& space) {
  constexpr uintptr_t kContextIp = offsetof(ucontext_t, uc_mcontext) + REG_RIP * sizeof(greg_t);
  const uintptr_t base = caller.sp();
  if (caller.ip() == 0) return {.kind = UnwindRule::kOutermost};
  if (space.source_of(base) != 0 && space.source_of(caller.ip()) == kSp + kContextIp) {
    return {.kind = UnwindRule::kSignalReturn};
  }
  if (space.source_of(caller.ip()) != base - 8) return {.kind = UnwindRule::kComplex};

  const uintptr_t saved_fp = space.source_of(caller.fp());
  if (const auto stored_at = offset_from(kFp, space.source_of(base)); stored_at && saved_fp == kFp) {
    return {.base_offset = *stored_at, .kind = UnwindRule::kRealigned};
  }
  UnwindRule rule{.kind = offset_from(kSp, base) ? UnwindRule::kFromSp : UnwindRule::kFromFp};
  const auto base_offset = offset_from(rule.kind == UnwindRule::kFromSp ? kSp : kFp, base);
  if (!base_offset) return {.kind = UnwindRule::kComplex};
  rule.base_offset = *base_offset;
  if (caller.fp() == kFp) return rule;
  rule.saved_fp_offset = static_cast<int16_t>(offset_from(base, saved_fp).value_or(0) / 8);
  if (base + rule.saved_fp_offset * 8 != saved_fp) return {.kind = UnwindRule::kComplex};
  return rule;
}

}  // namespace

bool load_libunwind(const char* path) {
  if (path != nullptr) return LibunwindFrame::load(path);
  constexpr const char* kUsualPaths[] = {
      GYRE_LIBUNWIND_DIRECTORY "/libunwind-x86_64.so.8", "/usr/lib/x86_64-linux-gnu/libunwind-x86_64.so.8",
      "/usr/lib64/libunwind-x86_64.so.8", "/usr/lib/libunwind-x86_64.so.8"};
  return std::ranges::any_of(kUsualPaths, LibunwindFrame::load);
}

UnwindRule derive_rule(AddressSpace& space, const LoadedModule& module, uintptr_t ip, bool interrupted) {
  if (!interrupted && !follows_call(space, ip) && function_start(space, module, ip) == ip) {
    return {.kind = UnwindRule::kStackBottom};
  }
  Registers registers{{}, interrupted};
  for (int number = 0; number < Registers::kCount; ++number) registers.values[number] = symbol(number);
  registers.values[Registers::kIp] = ip;
  SymbolicSpace symbolic(space);
  LibunwindFrame frame(symbolic, module);
  if (frame.step(registers)) return classify(registers, symbolic);
  if (frame.function_start() != 0) return {.kind = UnwindRule::kComplex};
  if (interrupted && is_frameless(space, ip)) return {.base_offset = 8, .kind = UnwindRule::kFromSp};
  return interrupted ? UnwindRule{.kind = UnwindRule::kNoTable} : guess_rule_of_caller(space, ip);
}

UnwindRule guess_rule_of_caller(AddressSpace& space, uintptr_t ip) {
  const int32_t size = size_of_frame_left_at(space, ip);
  return {.base_offset = size, .kind = size != 0 ? UnwindRule::kFromSp : UnwindRule::kNoTable};
}

bool full_step(AddressSpace& space, const LoadedModule& module, Registers& registers) {
  return LibunwindFrame(space, module).step(registers);
}

uintptr_t function_start(AddressSpace& space, const LoadedModule& module, uintptr_t address) {
  LibunwindFrame frame(space, module);
  return frame.find_function(address) ? frame.function_start() : 0;
}

}  // namespace gyre::cpu
