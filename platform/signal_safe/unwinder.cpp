#include "platform/signal_safe/unwinder.h"

#include <algorithm>

#include "platform/signal_safe/signal_mask.h"
#include "platform/x86_64/stack_switch.h"

namespace gyre {
namespace {

std::atomic<bool> libunwind_busy;
alignas(16) char libunwind_stack[64 << 10];

// A turn takes about a microsecond. If it takes longer, the thread that has it has most likely been
// preempted, often by this one, so this one offers it the CPU a few times.
bool take_turn() {
  constexpr int kSpins = 2000;  // some tens of microseconds
  constexpr int kYields = 8;
  for (int attempt = 1; attempt < kSpins * (kYields + 1); ++attempt) {
    if (!libunwind_busy.load(std::memory_order_relaxed) &&
        !libunwind_busy.exchange(true, std::memory_order_acquire)) {
      return true;
    }
    cpu::pause_spinning();
    if (attempt % kSpins == 0) sys::call(SYS_sched_yield);
  }
  return false;
}

// Runs `work` if libunwind can be had. No handler may run meanwhile: it could jump out and keep the turn.
template <class Work>
void with_libunwind(AddressSpace& space, bool signals_blocked, Work work) {
  const ScopedSignalBlock block(!signals_blocked);
  if (!take_turn()) return;
  space.begin_turn();
  gyre_call_on_stack(
      &work, [](void* argument) { (*static_cast<Work*>(argument))(); }, std::end(libunwind_stack));
  libunwind_busy.store(false, std::memory_order_release);
}

}  // namespace

void Unwinder::after_fork() { libunwind_busy = false; }

void Unwinder::forget_rules() {
  if (epoch_.fetch_add(1) == UINT16_MAX) cache_.clear();
}

uintptr_t Unwinder::function_start(uintptr_t address) {
  uintptr_t start = 0;
  with_libunwind(space_, false, [&] {
    if (const LoadedModule* module = module_at(address))
      start = cpu::function_start(space_, *module, address);
  });
  return start;
}

const LoadedModule* Unwinder::module_at(uintptr_t address) {
  const uint16_t epoch = epoch_.load();
  const uint64_t unloads = unloads_.state();
  if (epoch != modules_epoch_ || unloads != modules_unloads_ || !UnloadWatch::is_settled(unloads)) {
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
  with_libunwind(space_, signals_blocked, [&] {
    if (const LoadedModule* module = module_at(interrupted ? ip : ip - 1)) {
      rule = cpu::derive_rule(space_, *module, ip, interrupted);
      rule.module = module->id;
      cache_.insert(key, rule);
    } else if (interrupted) {
      // Generated code. The rule is not cached for a leaf, where a library may be loading just now.
      rule.kind = cpu::UnwindRule::kNoTable;
    } else if (char code = 0; space_.read(ip, code)) {
      rule = cpu::guess_rule_of_caller(space_, ip);
      cache_.insert(key, rule);
    }
  });
  return rule;
}

bool Unwinder::full_step(cpu::Registers& registers) {
  const cpu::Registers callee = registers;
  const LoadedModule* module = module_at(callee.interrupted ? callee.ip() : callee.ip() - 1);
  return module != nullptr && cpu::full_step(space_, *module, registers) &&
         (registers.sp() != callee.sp() || callee.interrupted);
}

bool Unwinder::step_with_libunwind(cpu::Registers& known, int frames_behind, const cpu::FrameState& frame,
                                   bool signals_blocked) {
  constexpr int kLongestCatchUp = 32;
  bool stepped = false;
  with_libunwind(space_, signals_blocked, [&] {
    while (frames_behind > 0 && frames_behind <= kLongestCatchUp && full_step(known)) --frames_behind;
    if (frames_behind > 0) known = cpu::Registers::of_frame(frame.ip, frame.sp, frame.fp, false);
    stepped = full_step(known);
  });
  return stepped;
}

}  // namespace gyre
