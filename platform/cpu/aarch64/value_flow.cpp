#include "platform/cpu/value_flow.h"

#include <map>
#include <set>
#include <vector>

#include "platform/cpu/registers.h"

namespace gyre {
namespace {

using cpu::Effect;
using cpu::a64::kSize;
using cpu::a64::Word;

constexpr int kArgumentRegisters = 8;

// Follows a register's value back along every path through a function. All the arguments of a system call fit
// in registers, so the stack is left out.
class BackwardTrace {
 public:
  explicit BackwardTrace(std::string_view code) : code_(code) {
    for (size_t offset = 0; offset + kSize <= code.size(); offset += kSize) {
      const Effect effect = cpu::a64::effect_of(Word::at(code, offset));
      const bool is_idle = effect.kind == Effect::kPadding && offset != 0 && !sources_.contains(offset);
      if (effect.falls_through() && !is_idle) sources_.emplace(offset + kSize, offset);
      if (effect.has_destination()) sources_.emplace(offset + kSize + effect.number, offset);
    }
  }

  TracedValue value_before(size_t offset, int8_t name) {
    want(offset, name);
    while (!pending_.empty()) {
      const auto [place, wanted] = pending_.back();
      pending_.pop_back();
      // Code that no jump leads to is entered from elsewhere, as a switch case or a landing pad.
      if (place == 0 || !sources_.contains(place))
        find(place == 0 && wanted < kArgumentRegisters ? TracedValue{TracedValue::kRegisterArgument, wanted}
                                                       : TracedValue());
      for (auto [edge, end] = sources_.equal_range(place); edge != end; ++edge) undo(edge->second, wanted);
    }
    return found_.value_or(TracedValue());
  }

 private:
  void want(size_t offset, int8_t name) {
    if (seen_.emplace(offset, name).second) pending_.emplace_back(offset, name);
  }

  void find(TracedValue value) { found_ = !found_ || found_ == value ? value : TracedValue(); }

  void undo(size_t offset, int8_t name) {
    const Word word = Word::at(code_, offset);
    if ((cpu::a64::registers_written(cpu::a64::effect_of(word)) >> name & 1) == 0) return want(offset, name);
    if (const auto source = word.copied_register()) return want(offset, *source);
    const uint64_t constant = word.constant().value_or(UINT64_MAX);
    find(constant <= INT32_MAX ? TracedValue{TracedValue::kConstant, static_cast<int32_t>(constant)}
                               : TracedValue());
  }

  std::string_view code_;
  std::multimap<size_t, size_t> sources_;  // from an instruction to those that lead to it
  std::set<std::pair<size_t, int8_t>> seen_;
  std::vector<std::pair<size_t, int8_t>> pending_;
  std::optional<TracedValue> found_;
};

}  // namespace

std::optional<TracedCall> trace_call(std::string_view code, uint64_t address, uint64_t end,
                                     TracedValue argument) {
  const uint64_t offset = end - kSize - address;
  const Word word = Word::at(code, offset);
  TracedCall call;
  call.is_system_call = word.bits == cpu::a64::kSystemCall;
  if (offset % kSize != 0 || (!call.is_system_call && !word.is_call())) return std::nullopt;
  if (word.is_direct_call()) call.target = address + offset + *word.distance();
  if (argument.kind != TracedValue::kRegisterArgument) return call;
  const bool is_number = call.is_system_call && argument == kSystemCallNumber;
  call.value = BackwardTrace(code).value_before(
      offset, static_cast<int8_t>(is_number ? cpu::kNumberRegister : argument.number));
  return call;
}

}  // namespace gyre
