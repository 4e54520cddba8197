#include "platform/cpu/symbolic_frame.h"

#include <algorithm>
#include <bit>

namespace gyre::cpu {
namespace {

constexpr int8_t kSp = Registers::kSp;
constexpr int8_t kFp = Registers::kFp;
constexpr int32_t kWord = 8;
constexpr int32_t kPushedByCall = kReturnRegister == Registers::kIp ? kWord : 0;
// More words than these are not tracked, which keeps a long function from taking quadratic time.
constexpr size_t kMostWords = 128;

}  // namespace

SymbolicFrame::SymbolicFrame() {
  for (int32_t number = 0; number < Registers::kCount; ++number) registers_[number] = {number};
}

bool SymbolicFrame::is_in_stack(Value address) const {
  return address.symbol == kSp || address.symbol == registers_[kSp].symbol ||
         address.symbol == registers_[kFp].symbol;
}

SymbolicFrame::Value SymbolicFrame::load(Value address) {
  for (const std::vector<Word>* words : {&stored_, &loaded_}) {
    if (const auto word = std::ranges::find(*words, address, &Word::address); word != words->end())
      return word->value;
  }
  if (address.symbol >= Registers::kCount && !is_in_stack(address)) return new_symbol();
  // The last loads are those of the epilogue, so the oldest make room.
  if (loaded_.size() == kMostWords) loaded_.erase(loaded_.begin());
  loaded_.push_back({address, new_symbol()});
  return loaded_.back().value;
}

void SymbolicFrame::store(Value address, Value value) {
  if (const auto word = std::ranges::find(stored_, address, &Word::address); word != stored_.end()) {
    word->value = value;
  } else if (is_in_stack(address) && stored_.size() < kMostWords) {
    stored_.push_back({address, value});
  }
}

void SymbolicFrame::run_load(const Effect& effect) {
  const Value address = registers_[effect.source] + effect.number;
  registers_[effect.source].offset += effect.advance;
  registers_[effect.target] = load(address);
  if (effect.second != Effect::kNone) registers_[effect.second] = load(address + kWord);
}

void SymbolicFrame::run_store(const Effect& effect) {
  const Value address = registers_[effect.target] + effect.number;
  store(address, registers_[effect.source]);
  if (effect.second != Effect::kNone) store(address + kWord, registers_[effect.second]);
  registers_[effect.target].offset += effect.advance;
}

void SymbolicFrame::run(const Effect& effect) {
  Value& sp = registers_[kSp];
  const auto pop = [&] { return load(std::exchange(sp, sp + kWord)); };
  switch (effect.kind) {
    case Effect::kPush:
      store(sp + -kWord, effect.source == Effect::kNone ? new_symbol() : registers_[effect.source]);
      sp = sp + -kWord;
      break;
    case Effect::kPop:
      if (const Value value = pop(); effect.target != Effect::kNone) registers_[effect.target] = value;
      break;
    case Effect::kLeave:
      sp = registers_[kFp];
      registers_[kFp] = pop();
      break;
    case Effect::kMove:
      registers_[effect.target] = registers_[effect.source] + effect.number;
      break;
    case Effect::kLoad:
      run_load(effect);
      break;
    case Effect::kStore:
      run_store(effect);
      break;
    case Effect::kClear:
      registers_[effect.target] = {kZero};
      break;
    case Effect::kCall:
      // Of a function that has been fallen into, the calls are further down the stack.
      if (!sp_at_call_ || sp_at_call_->symbol != sp.symbol || sp_at_call_->offset < sp.offset)
        sp_at_call_ = sp;
      if (kReturnRegister != Registers::kIp) registers_[kReturnRegister] = new_symbol();
      break;
    default:
      for (unsigned left = effect.overwritten; left != 0; left &= left - 1)
        registers_[std::countr_zero(left)] = new_symbol();
  }
}

// `value` in terms of the first registers, or else of the frame's base.
Formula SymbolicFrame::formula_of(Value value, std::optional<Value> frame_base) const {
  const auto sum = [&](Value term) {
    if (term.symbol >= 0 && term.symbol < Registers::kCount)
      return Formula::sum(static_cast<int8_t>(term.symbol), static_cast<int32_t>(term.offset));
    if (frame_base && term.symbol == frame_base->symbol)
      return Formula::sum(Formula::kFrameBase, static_cast<int32_t>(term.offset - frame_base->offset));
    return Formula();
  };
  const auto source = std::ranges::find(loaded_, Value{value.symbol}, &Word::value);
  if (source == loaded_.end()) return sum(value);
  Formula formula = sum(source->address);
  formula.is_loaded = true;
  formula.addend = static_cast<int32_t>(value.offset);
  return formula;
}

std::optional<FrameRule> SymbolicFrame::rule_if_returning() const {
  SymbolicFrame after = *this;
  if (kPushedByCall != 0) after.run({.kind = Effect::kPop, .target = kReturnRegister});
  const Value return_address = after.registers_[kReturnRegister];
  Value base = after.registers_[kSp];
  // A function that drops a variable number of arguments moves its return address first. Where that lay
  // serves as well, since the caller must then have a frame pointer.
  if (const auto source = std::ranges::find(after.loaded_, return_address, &Word::value);
      source != after.loaded_.end() && after.formula_of(base, std::nullopt).base == Formula::kNone)
    base = source->address + kWord;
  FrameRule rule{.base = after.formula_of(base, std::nullopt),
                 .return_address = after.formula_of(return_address, base)};
  if (rule.base.base == Formula::kNone || rule.return_address.base == Formula::kNone) return std::nullopt;
  // A return from below a call, or from below the beginning, is that of another function.
  const Value sp = registers_[kSp];
  if ((sp_at_call_ && sp_at_call_->symbol == sp.symbol && sp.offset < sp_at_call_->offset) ||
      (base.symbol == kSp && base.offset < 0))
    return std::nullopt;
  for (const int8_t number : kPreservedRegisters) {
    if (registers_[number] != Value{number})
      rule.restored.emplace_back(number, after.formula_of(registers_[number], base));
  }
  return rule;
}

// The stack pointer at the beginning, in terms of the present registers.
Formula SymbolicFrame::find_first_sp() const {
  const auto in_register = [&](int8_t number) {
    return Formula::sum(number, static_cast<int32_t>(-registers_[number].offset));
  };
  // The frame pointer is the safer, since the stack pointer may have moved on a path that was not followed.
  if (registers_[kFp].symbol == kSp && word_at(registers_[kFp]) == Value{kFp}) return in_register(kFp);
  if (registers_[kSp].symbol == kSp) return in_register(kSp);
  for (const Word& word : stored_) {
    for (const int8_t base : {kFp, kSp}) {
      if (word.value.symbol != kSp || word.address.symbol != registers_[base].symbol) continue;
      Formula formula =
          Formula::word_at(base, static_cast<int32_t>(word.address.offset - registers_[base].offset));
      formula.addend = static_cast<int32_t>(-word.value.offset);
      return formula;
    }
  }
  for (int8_t number = Registers::kIp - 1; number >= 0; --number) {
    if (registers_[number].symbol == kSp) return in_register(number);
  }
  return {};
}

SymbolicFrame::Value SymbolicFrame::word_at(Value address) const {
  const auto word = std::ranges::find(stored_, address, &Word::address);
  return word == stored_.end() ? Value{kZero} : word->value;
}

std::optional<FrameRule> SymbolicFrame::rule_if_entered() const {
  FrameRule rule{.base = find_first_sp()};
  const bool has_popped_return_address = registers_[kSp].symbol == kSp && registers_[kSp].offset > 0;
  if (rule.base.base == Formula::kNone || has_popped_return_address) return std::nullopt;
  (rule.base.is_loaded ? rule.base.addend : rule.base.offset) += kPushedByCall;
  const auto first_value_of = [&](int8_t number) {
    const auto saved = std::ranges::find(stored_, Value{number}, &Word::value);
    if (saved != stored_.end() && saved->address.symbol == kSp)
      return Formula::word_at(Formula::kFrameBase,
                              static_cast<int32_t>(saved->address.offset - kPushedByCall));
    return registers_[number] == Value{number} ? Formula::sum(number, 0) : Formula();
  };
  if (kPushedByCall == 0) rule.return_address = first_value_of(kReturnRegister);
  if (rule.return_address.base == Formula::kNone) return std::nullopt;
  for (const int8_t number : kPreservedRegisters) {
    if (const Formula formula = first_value_of(number); formula != Formula::sum(number, 0))
      rule.restored.emplace_back(number, formula);
  }
  return rule;
}

bool SymbolicFrame::has_released_stack() const {
  return registers_[kSp].symbol != kSp || registers_[kSp].offset > 0;
}

bool SymbolicFrame::has_ended_frame_chain() const {
  return registers_[kFp] == Value{kZero} && std::ranges::count(stored_, Value{kFp}, &Word::value) == 0;
}

}  // namespace gyre::cpu
