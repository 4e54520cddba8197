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
constexpr int8_t kSp = cpu::Registers::kSp;

// Where a value is: in a register, or in the word at an offset from the stack pointer.
struct Holder {
  auto operator<=>(const Holder&) const = default;

  int8_t name;  // kSp for the stack
  int32_t offset = 0;
};

// Follows a value back along every path through a function.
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

  TracedValue value_before(size_t offset, Holder holder) {
    constexpr size_t kMostSteps = 100'000;
    want(offset, holder);
    while (!pending_.empty() && found_ != TracedValue()) {
      const auto [place, wanted] = pending_.back();
      pending_.pop_back();
      if (place == 0 && wanted.name < kArgumentRegisters) {
        find({TracedValue::kRegisterArgument, wanted.name});
      } else if (place == 0 || !sources_.contains(place) || seen_.size() > kMostSteps) {
        find({});  // code that no jump leads to is entered from elsewhere, as a switch case or a landing pad
      }
      for (auto [edge, end] = sources_.equal_range(place); edge != end; ++edge)
        wanted.name == kSp ? undo_for_slot(edge->second, wanted.offset) : undo(edge->second, wanted.name);
    }
    return found_.value_or(TracedValue());
  }

 private:
  void want(size_t offset, Holder holder) {
    if (seen_.emplace(offset, holder).second) pending_.emplace_back(offset, holder);
  }

  void find(TracedValue value) { found_ = !found_ || found_ == value ? value : TracedValue(); }

  void undo(size_t offset, int8_t name) {
    const Word word = Word::at(code_, offset);
    const Effect effect = cpu::a64::effect_of(word);
    if ((cpu::a64::registers_written(effect) >> name & 1) == 0) return want(offset, {name});
    if (const auto source = word.copied_register()) return want(offset, {*source});
    if (effect.kind == Effect::kLoad && effect.source == kSp)
      return want(offset, {kSp, effect.number + (effect.second == name ? 8 : 0)});
    const uint64_t constant = word.constant().value_or(UINT64_MAX);
    find(constant <= INT32_MAX ? TracedValue{TracedValue::kConstant, static_cast<int32_t>(constant)}
                               : TracedValue());
  }

  // A call, or a store that is not understood, may have changed the word.
  void undo_for_slot(size_t offset, int32_t slot) {
    const Word word = Word::at(code_, offset);
    const Effect effect = cpu::a64::effect_of(word);
    const bool is_plain_store = effect.kind == Effect::kStore && effect.target == kSp;
    if ((cpu::a64::registers_written(effect) >> kSp & 1) != 0 || effect.kind == Effect::kCall ||
        (word.is_memory_access() && effect.kind != Effect::kLoad && !is_plain_store)) {
      return find({});
    }
    if (is_plain_store && effect.number == slot) return want(offset, {effect.source});
    const bool is_second = is_plain_store && effect.second != Effect::kNone && effect.number + 8 == slot;
    want(offset, is_second ? Holder{effect.second} : Holder{kSp, slot});
  }

  std::string_view code_;
  std::multimap<size_t, size_t> sources_;  // from an instruction to those that lead to it
  std::set<std::pair<size_t, Holder>> seen_;
  std::vector<std::pair<size_t, Holder>> pending_;
  std::optional<TracedValue> found_;
};

// Where the last instruction before `offset` to set a register is, within a short run.
std::optional<size_t> last_write(std::string_view code, size_t offset, int8_t name) {
  for (int left = 16; left > 0 && offset >= kSize; --left) {
    const Effect effect = cpu::a64::effect_of(Word::at(code, offset -= kSize));
    if (!effect.falls_through()) break;
    if ((cpu::a64::registers_written(effect) >> name & 1) != 0) return offset;
  }
  return std::nullopt;
}

// The pointer through which the `blr` at `offset` calls, if an `adrp` and an `ldr` have fetched it.
std::optional<uint64_t> slot_of_call(std::string_view code, uint64_t address, size_t offset) {
  const auto load_at = last_write(code, offset, Word::at(code, offset).rn());
  const Effect load = load_at ? cpu::a64::effect_of(Word::at(code, *load_at)) : Effect();
  const auto page_at = load.kind == Effect::kLoad ? last_write(code, *load_at, load.source) : std::nullopt;
  const auto page = page_at ? Word::at(code, *page_at).page(address + *page_at) : std::nullopt;
  return page ? std::optional(*page + load.number) : std::nullopt;
}

}  // namespace

std::optional<TracedCall> trace_call(std::string_view code, uint64_t address, uint64_t end,
                                     TracedValue argument) {
  const uint64_t offset = end - kSize - address;
  const Word word = Word::at(code, offset);
  TracedCall call;
  call.is_system_call = word.bits == cpu::a64::kSystemCall;
  if (offset % kSize != 0 || (!call.is_system_call && !word.is_call())) return std::nullopt;
  if (word.is_direct_call()) call.target = address + offset + *word.distance();
  if (word.is_call() && !word.is_direct_call()) call.target_slot = slot_of_call(code, address, offset);
  if (argument.kind != TracedValue::kRegisterArgument) return call;
  const bool is_number = call.is_system_call && argument == kSystemCallNumber;
  call.value = BackwardTrace(code).value_before(
      offset, {static_cast<int8_t>(is_number ? cpu::kNumberRegister : argument.number)});
  return call;
}

}  // namespace gyre
