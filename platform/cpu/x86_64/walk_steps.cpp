#include "platform/cpu/walk_steps.h"

#include <cstddef>
#include <string_view>

namespace gyre::cpu {

std::optional<UnwindRule> packed(const FrameRule& rule) {
  if (rule.kind == FrameRule::kRoot) return UnwindRule{.kind = UnwindRule::kOutermost};
  const auto is_base = [&](int8_t number) { return rule.base == Formula::sum(number, rule.base.offset); };
  // Of a word in the frame, the offset from its base.
  const auto offset_of = [&](const Formula& formula) -> std::optional<int64_t> {
    if (formula == Formula::word_at(Formula::kFrameBase, formula.offset)) return formula.offset;
    if (formula != Formula::word_at(rule.base.base, formula.offset)) return std::nullopt;
    return int64_t{formula.offset} - rule.base.offset;
  };
  if (rule.kind != FrameRule::kCall || !(is_base(Registers::kSp) || is_base(Registers::kFp)) ||
      offset_of(rule.return_address) != -8)
    return std::nullopt;
  UnwindRule word{.base_offset = rule.base.offset,
                  .kind = is_base(Registers::kSp) ? UnwindRule::kFromSp : UnwindRule::kFromFp};
  for (const auto& [number, formula] : rule.restored) {
    if (number == Registers::kSp) return std::nullopt;
    if (number != Registers::kFp) continue;
    word.saved_fp_offset = static_cast<int16_t>(offset_of(formula).value_or(0) / 8);
    if (word.saved_fp_offset == 0 || word.saved_fp_offset * 8 != offset_of(formula)) return std::nullopt;
  }
  return word;
}

// The frame record tops its frame, so every stack pointer is exact.
void finish_step(const FrameRule& /*rule*/, Registers& /*caller*/) {}
void correct_stack_pointer(const FrameRule& /*rule*/, Registers& /*frame*/) {}

// A call has pushed every return address.
bool is_past_root(const Registers& /*caller*/) { return false; }

bool returns_from_signal(AddressSpace& code, uint64_t ip) {
  using namespace std::string_view_literals;
  // mov $15, %eax or %rax; syscall
  for (const std::string_view stub : {"\xb8\x0f\0\0\0\x0f\x05"sv, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv}) {
    for (const uint64_t start : {ip, ip + 2 - stub.size()}) {
      char bytes[16];
      if (code.read(start, bytes, stub.size()) && std::string_view(bytes, stub.size()) == stub) return true;
    }
  }
  return false;
}

FrameRule signal_frame_rule() {
  gregset_t offsets;
  for (size_t i = 0; i < std::size(offsets); ++i)
    offsets[i] = static_cast<greg_t>(offsetof(ucontext_t, uc_mcontext) + i * sizeof(greg_t));
  const Registers places = Registers::of_context(offsets);
  const auto saved = [&](int number) {
    return Formula::word_at(Registers::kSp, static_cast<int32_t>(places.values[number]));
  };
  FrameRule rule{FrameRule::kInterruption, saved(Registers::kSp), saved(Registers::kIp)};
  for (int8_t number = 0; number < Registers::kIp; ++number) {
    if (number != Registers::kSp) rule.restored.emplace_back(number, saved(number));
  }
  return rule;
}

}  // namespace gyre::cpu
