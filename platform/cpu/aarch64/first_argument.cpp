#include "platform/cpu/first_argument.h"

#include <algorithm>

#include "platform/cpu/architecture.h"

namespace gyre::cpu {
namespace {

using a64::kSize;
using a64::Word;

// It probes a page only once for a run of loads from it.
class OwnSite final : public CallSite {
 public:
  explicit OwnSite(ProbePage probe_page) : probe_page_(probe_page) {}

  bool load(uintptr_t address, uint32_t& value) const override {
    if (const uintptr_t page = address / kMinPageSize; page != page_) {
      page_ = page;
      is_readable_ = probe_page_(address) == 1;
    }
    if (!is_readable_ || address % sizeof value != 0) return false;
    value = *reinterpret_cast<const uint32_t*>(address);
    return true;
  }

 private:
  ProbePage probe_page_;
  mutable uintptr_t page_ = 0;
  mutable bool is_readable_ = false;
};

std::optional<uint64_t> load_word(const CallSite& site, uintptr_t address) {
  uint32_t low = 0;
  uint32_t high = 0;
  if (!site.load(address, low) || !site.load(address + sizeof low, high)) return std::nullopt;
  return uint64_t{high} << 32 | low;
}

// An undefined instruction where none can be read.
Word word_at(const CallSite& site, uintptr_t address) {
  Word word{0};
  site.load(address, word.bits);
  return word;
}

// The start of the run of instructions that ends at `call`, and into which no nearby jump leads.
uintptr_t start_of_run(uintptr_t call, const CallSite& site) {
  constexpr uintptr_t kLongestRun = 32 * kSize;
  constexpr uintptr_t kNearby = kMinPageSize;
  uintptr_t start = call - kLongestRun;
  for (uintptr_t address = call - kNearby; address < call + kNearby; address += kSize) {
    const auto distance = word_at(site, address).distance();
    if (distance && address + *distance <= call) start = std::max(start, address + *distance);
  }
  return start;
}

// The function that the instruction at `call` calls, directly or through the PLT. 0 if that is not plain.
uintptr_t target_of_call(uintptr_t call, const CallSite& site) {
  const Word word = word_at(site, call);
  if (!word.is_direct_call()) return 0;
  const uintptr_t target = call + word.distance().value_or(0);
  const uintptr_t stub =
      target + (a64::effect_of(word_at(site, target)).kind == Effect::kLandingPad ? kSize : 0);
  const auto page = word_at(site, stub).page(stub);
  const Effect load = a64::effect_of(word_at(site, stub + kSize));
  if (!page || load.kind != Effect::kLoad || word_at(site, stub + 3 * kSize).bits != a64::kJumpByX17)
    return target;
  return load_word(site, *page + load.number).value_or(0);
}

// What `word` has put in x0, given that the registers in `changed` are no longer as it found them.
std::optional<uint64_t> value_set_by(Word word, const Registers& after, uint32_t changed,
                                     const CallSite& site) {
  const auto value_of = [&](int8_t name) {
    return (changed >> name & 1) == 0 ? std::optional(after.values[name]) : std::nullopt;
  };
  if (const auto source = word.copied_register()) {
    const auto value = value_of(*source);
    return value ? std::optional(word.copy_of(*value)) : std::nullopt;
  }
  const auto base = value_of(word.rn());
  const Effect effect = a64::effect_of(word);
  if (base && effect.kind == Effect::kMove && !word.is_memory_access()) return *base + effect.number;
  // A descriptor from a structure, by ldr w0 or ldrsw x0; or any value from the stack, as Go has it.
  const bool loads_int = word.is(0xffc0001f, 0xb9400000) || word.is(0xffc0001f, 0xb9800000);
  const bool loads_argument = word.is(0xffc003ff, 0xf94003e0);
  if (!base || !(loads_int || loads_argument)) return word.constant();
  const uintptr_t address = *base + (word.field(10, 12) << word.field(30, 2));
  if (loads_argument) return load_word(site, address);
  uint32_t value = 0;
  return site.load(address, value) ? std::optional(value) : std::nullopt;
}

}  // namespace

std::optional<uint64_t> trace_first_argument(const ucontext_t& after, ProbePage probe_page) {
  return trace_first_argument(Registers::of_context(after), OwnSite(probe_page));
}

std::optional<uint64_t> trace_first_argument(const Registers& after, const CallSite& site) {
  // The PLT and the loader's binding use these.
  constexpr uint32_t kChangedOnEntry = (1U << 18) - (1U << 9);
  const uintptr_t outer_call = code_address(after.values[Registers::kLink]) - kSize;
  uintptr_t address = after.ip() - kSize;
  uintptr_t start = start_of_run(address, site);
  uint32_t changed = 1;
  for (uintptr_t entry = target_of_call(outer_call, site);;) {
    // A wrapper that leaves x0 and its return address alone has the argument from its caller.
    if (address == entry && (changed >> Registers::kLink & 1) == 0) {
      address = outer_call;
      start = start_of_run(address, site);
      changed |= kChangedOnEntry | 1U << Registers::kLink;
    }
    if (address <= start) return std::nullopt;
    address -= kSize;
    const Word word = word_at(site, address);
    const Effect effect = a64::effect_of(word);
    const uint32_t written = a64::registers_written(effect);
    if (effect.kind == Effect::kCall || !effect.falls_through()) return std::nullopt;
    if ((written & 1) != 0) return value_set_by(word, after, changed, site);
    if (effect.kind == Effect::kMove && word.copied_register() == 0 && (changed & written) == 0)
      return after.values[effect.target];
    changed |= written;
  }
}

}  // namespace gyre::cpu
