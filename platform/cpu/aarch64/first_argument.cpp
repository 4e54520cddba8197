#include "platform/cpu/first_argument.h"

#include <algorithm>

#include "platform/cpu/architecture.h"

namespace gyre::cpu {
namespace {

using a64::kSize;
using a64::Word;

Word word_at(uintptr_t address) { return {*reinterpret_cast<const uint32_t*>(address)}; }

// The start of the run of instructions that ends at `call`, and into which no nearby jump leads.
uintptr_t start_of_run(uintptr_t call, ProbePage probe_page) {
  constexpr uintptr_t kLongestRun = 32 * kSize;
  constexpr uintptr_t kNearby = kMinPageSize;
  const uintptr_t page = call & ~(kMinPageSize - 1);
  const uintptr_t low = probe_page(call - kNearby) == 1 ? call - kNearby : page;
  const uintptr_t high = probe_page(call + kNearby) == 1 ? call + kNearby : page + kMinPageSize;
  uintptr_t start = std::max(low, call - kLongestRun);
  for (uintptr_t address = low; address < high; address += kSize) {
    const auto distance = word_at(address).distance();
    if (distance && address + *distance <= call) start = std::max(start, address + *distance);
  }
  return start;
}

// What `word` has put in x0, given that the registers in `changed` are no longer as it found them.
std::optional<uint64_t> value_set_by(Word word, const mcontext_t& saved, uint32_t changed,
                                     ProbePage probe_page) {
  const auto value_of = [&](int8_t name) -> std::optional<uint64_t> {
    if ((changed >> name & 1) != 0) return std::nullopt;
    return name == Registers::kSp ? saved.sp : saved.regs[name];
  };
  if (const auto source = word.copied_register()) {
    const auto value = value_of(*source);
    return value ? std::optional(word.copy_of(*value)) : std::nullopt;
  }
  const auto base = value_of(word.rn());
  const Effect effect = a64::effect_of(word);
  if (base && effect.kind == Effect::kMove && !word.is_memory_access()) return *base + effect.number;
  // A descriptor, from a structure: ldr w0 or ldrsw x0.
  const bool loads_int = word.is(0xffc0001f, 0xb9400000) || word.is(0xffc0001f, 0xb9800000);
  if (!base || !loads_int) return word.constant();
  const uintptr_t address = *base + word.field(10, 12) * sizeof(int);
  if (address % sizeof(int) != 0 || probe_page(address) != 1) return std::nullopt;
  return *reinterpret_cast<const uint32_t*>(address);
}

}  // namespace

std::optional<uint64_t> trace_first_argument(const mcontext_t& saved, ProbePage probe_page) {
  const uintptr_t call = saved.pc - kSize;
  uint32_t changed = 1;
  for (uintptr_t address = call, start = start_of_run(call, probe_page); address > start;) {
    address -= kSize;
    const Word word = word_at(address);
    const Effect effect = a64::effect_of(word);
    const uint32_t written = a64::registers_written(effect);
    if (effect.kind == Effect::kCall || !effect.falls_through()) break;
    if ((written & 1) != 0) return value_set_by(word, saved, changed, probe_page);
    if (effect.kind == Effect::kMove && word.copied_register() == 0 && (changed & written) == 0)
      return saved.regs[effect.target];
    changed |= written;
  }
  return std::nullopt;
}

}  // namespace gyre::cpu
