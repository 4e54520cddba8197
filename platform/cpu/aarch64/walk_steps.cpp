#include "platform/cpu/walk_steps.h"

#include <algorithm>

#include "platform/cpu/stubs.h"

namespace gyre::cpu {
namespace {

// Where the word that `formula` loads lies, in bytes from the register that the frame's base is found from.
std::optional<int64_t> place_in_frame(const FrameRule& rule, const Formula& formula) {
  if (formula == Formula::word_at(rule.base.base, formula.offset)) return formula.offset;
  if (formula != Formula::word_at(Formula::kFrameBase, formula.offset)) return std::nullopt;
  return int64_t{rule.base.offset} + formula.offset;
}

const Formula* formula_for(const FrameRule& rule, int8_t number) {
  const auto found = std::ranges::find(rule.restored, number, &std::pair<int8_t, Formula>::first);
  return found == rule.restored.end() ? nullptr : &found->second;
}

bool is_based_on(const FrameRule& rule, int8_t number) {
  return rule.kind == FrameRule::kCall && rule.base == Formula::sum(number, rule.base.offset);
}

}  // namespace

std::optional<UnwindRule> packed(const FrameRule& rule) {
  if (rule.kind == FrameRule::kRoot) return UnwindRule{.kind = UnwindRule::kOutermost};
  const bool is_from_sp = is_based_on(rule, Registers::kSp);
  if (!(is_from_sp || is_based_on(rule, Registers::kFp)) || !rule.is_base_exact ||
      formula_for(rule, Registers::kSp) != nullptr)
    return std::nullopt;
  const Formula* fp = formula_for(rule, Registers::kFp);
  const auto saved_link = place_in_frame(rule, rule.return_address);
  const auto saved_fp = fp == nullptr ? std::nullopt : place_in_frame(rule, *fp);
  if ((!saved_link && rule.return_address != Formula::sum(Registers::kLink, 0)) ||
      (fp != nullptr && !saved_fp))
    return std::nullopt;
  const UnwindRule word = UnwindRule::of(is_from_sp ? UnwindRule::kFromSp : UnwindRule::kFromFp,
                                         rule.base.offset, saved_link, saved_fp);
  return word.kind == UnwindRule::kComplex ? std::nullopt : std::optional(word);
}

void finish_step(const FrameRule& rule, Registers& caller) {
  caller.values[Registers::kIp] = code_address(caller.ip());
  if (rule.return_address == Formula::word_at(Formula::kFrameBase, kBindersLink))
    caller.values[Registers::kSp] += kBindersLink + 8;
  if (!caller.interrupted)
    caller.values[Registers::kLink] = rule.is_base_exact ? Registers::kUnknown : Registers::kSpIsBound;
}

void correct_stack_pointer(const FrameRule& rule, Registers& frame) {
  if (frame.values[Registers::kLink] != Registers::kSpIsBound || frame.fp() == Registers::kUnknown ||
      !is_based_on(rule, Registers::kSp))
    return;
  const Formula* fp = formula_for(rule, Registers::kFp);
  if (const auto record = fp == nullptr ? std::nullopt : place_in_frame(rule, *fp))
    frame.values[Registers::kSp] = std::max(frame.sp(), frame.fp() - *record);
}

bool is_past_root(const Registers& caller) { return caller.ip() == 0 && caller.fp() == 0; }

bool returns_from_signal(AddressSpace& code, uint64_t ip) { return is_in_signal_stub(code, ip); }

FrameRule signal_frame_rule() {
  const auto saved = [](int number) {
    return Formula::word_at(Registers::kSp, static_cast<int32_t>(kRegistersInSignalFrame) + number * 8);
  };
  FrameRule rule{FrameRule::kInterruption, saved(Registers::kSp), saved(Registers::kIp)};
  for (int8_t number = 0; number < Registers::kSp; ++number)
    rule.restored.emplace_back(number, saved(number));
  return rule;
}

}  // namespace gyre::cpu
