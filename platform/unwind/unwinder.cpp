#include "platform/unwind/unwinder.h"

#include <algorithm>
#include <utility>

#include "platform/cpu/instructions.h"
#include "platform/cpu/stack_switch.h"
#include "platform/signal_safe/signal_mask.h"
#include "platform/unwind/rule_derivation.h"
#include "platform/unwind/table_step.h"

namespace gyre {
namespace {

std::atomic<bool> tables_busy;
alignas(16) char tables_stack[64 << 10];

// The lock is normally held for about a microsecond. If it takes longer, its holder has most likely been
// preempted, often by this very thread, so yield the CPU a few times before giving up.
bool try_lock_tables() {
  constexpr int kSpins = 2000;  // some tens of microseconds
  constexpr int kYields = 8;
  for (int attempt = 1; attempt < kSpins * (kYields + 1); ++attempt) {
    if (!tables_busy.load(std::memory_order_relaxed) &&
        !tables_busy.exchange(true, std::memory_order_acquire)) {
      return true;
    }
    cpu::pause_spinning();
    if (attempt % kSpins == 0) sys::call(SYS_sched_yield);
  }
  return false;
}

// Runs `work` under the tables' lock and on their stack, or not at all if the lock stays busy.
// Signals are blocked meanwhile, since a handler could leave by longjmp and keep the lock for ever.
template <class Work>
void with_tables(AddressSpace& space, bool signals_blocked, Work work) {
  const ScopedSignalBlock block(!signals_blocked);
  if (!try_lock_tables()) return;
  space.forget_readable_pages();
  gyre_call_on_stack(
      &work, [](void* argument) { (*static_cast<Work*>(argument))(); }, std::end(tables_stack));
  tables_busy.store(false, std::memory_order_release);
}

}  // namespace

void Unwinder::after_fork() { tables_busy = false; }

void Unwinder::forget_rules() {
  if ((epoch_.fetch_add(1) + uint64_t{1}) << RuleCache::kEpochShift == 0) cache_.clear();
}

void Unwinder::find_modules(std::span<const uintptr_t> addresses, uint16_t* ids, bool signals_blocked) {
  with_tables(space_, signals_blocked, [&] {
    for (size_t i = 0; i < addresses.size(); ++i) {
      if (const LoadedModule* module = module_at(addresses[i])) ids[i] = module->id;
    }
  });
}

// The common rules restore only the stack and frame pointers. Assembly may keep the stack pointer of a frame
// in any register, even across a call, so the collector starts from all of them if they are not far behind.
void Unwinder::prepare_hand_over(HandOver* hand_over, const cpu::Registers& known, cpu::FrameState frame,
                                 bool interrupted) {
  constexpr uintptr_t kLongestCatchUp = 4096;
  if (hand_over == nullptr || std::exchange(hand_over->is_wanted, true)) return;
  hand_over->last_sp = frame.sp;
  hand_over->registers = frame.sp - known.sp() <= kLongestCatchUp ? known : frame.registers(interrupted);
}

const LoadedModule* Unwinder::module_at(uintptr_t address) {
  const uint16_t epoch = epoch_.load();
  const uint64_t unloads = unloads_.state();
  if (epoch != modules_epoch_ || unloads != modules_unloads_ || !UnloadWatch::is_idle(unloads)) {
    modules_epoch_ = epoch;
    modules_unloads_ = unloads;
    modules_seen_ = 0;
  }
  for (const LoadedModule& module :
       std::span(modules_, std::min<size_t>(modules_seen_, std::size(modules_)))) {
    if (module.contains(address)) return &module;
  }
  LoadedModule found;
  if (!space_.find_module(address, found) || !found.contains(address)) return nullptr;
  unloads_.note(found);
  return &(modules_[modules_seen_++ % std::size(modules_)] = found);
}

cpu::UnwindRule Unwinder::learn_rule(uintptr_t ip, bool interrupted, uint64_t key, bool signals_blocked) {
  cpu::UnwindRule rule;
  with_tables(space_, signals_blocked, [&] {
    if (const LoadedModule* module = module_at(interrupted ? ip : ip - 1)) {
      rule = derive_rule(space_, *module, ip, interrupted);
      rule.module = module->id;
      cache_.insert(key, rule);
    } else if (interrupted) {
      // This is generated code, or a library that is being loaded just now. So the rule is not cached.
      rule.kind = cpu::UnwindRule::kNoTable;
    } else if (char code = 0; space_.read(ip, code)) {
      rule = cpu::guess_rule(space_, ip, false);
      cache_.insert(key, rule);
    }
  });
  return rule;
}

bool Unwinder::full_step(cpu::Registers& registers) {
  const cpu::Registers callee = registers;
  const uintptr_t address = address_in_function(callee);
  const LoadedModule* module = module_at(address);
  const auto entry = module != nullptr ? find_table_entry(space_, *module, address) : std::nullopt;
  if (!entry || !step_by_table(space_, *entry, registers)) return false;
  registers.values[cpu::Registers::kIp] = cpu::code_address(registers.ip());
  return registers.sp() != callee.sp() || callee.interrupted;
}

bool Unwinder::step_by_tables(cpu::Registers& known, int frames_behind, const cpu::FrameState& frame,
                              bool signals_blocked) {
  constexpr int kLongestCatchUp = 32;
  bool stepped = false;
  with_tables(space_, signals_blocked, [&] {
    while (frames_behind > 0 && frames_behind <= kLongestCatchUp && full_step(known)) --frames_behind;
    if (frames_behind > 0) known = frame.registers(false);
    stepped = full_step(known);
  });
  return stepped;
}

}  // namespace gyre
