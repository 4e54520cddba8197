#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "platform/cpu/architecture.h"
#include "platform/cpu/unwind_rule.h"
#include "platform/elf/address_space.h"
#include "platform/unwind/rule_cache.h"
#include "platform/unwind/unload_watch.h"

namespace gyre {

struct StackFrame {
  bool operator==(const StackFrame&) const = default;

  uintptr_t address;  // for a caller, this is inside the call instruction
  uintptr_t sp;
  uint16_t module;  // LoadedModule::id, or 0 for code in no module
};

// Help from outside the process, for code that has no table which the unwinder can use.
struct HandOver {
  const RuleCache* taught = nullptr;  // rules from there, with the epoch 0
  bool is_allowed = false;            // otherwise the walk follows the frame pointer where it has no rule

  // The walk sets these if it has lacked a rule, or the registers for one.
  bool is_wanted = false;
  uintptr_t last_sp = 0;     // of that frame
  cpu::Registers registers;  // of that frame, or of one shortly before it of which more are known
};

// Walks stacks by cached rules, in any number of threads and signal handlers at once.
//
// A rule that is not cached yet is derived from the module's .eh_frame. That happens under a spin lock, the
// "tables' lock", and on a stack of its own, since the thread's may be small. A thread that cannot get the
// lock after a short wait abandons its walk.
class Unwinder {
 public:
  constexpr Unwinder(AddressSpace& space, std::span<RuleCache::Bucket> cache,
                     std::span<UnloadWatch::Module> modules = {})
      : space_(space), cache_(cache), unloads_(modules) {}

  // Calls `visit(StackFrame)` from the innermost frame out, and returns whether it reached the
  // outermost. `stack` does the checked reads:
  //   bool load(uintptr_t address, uintptr_t& value);
  //   void enter(uintptr_t sp);                       // the walk begins here, or moves to this stack
  //   bool signals_blocked() const;
  // A visitor that knows a runtime's generated code may unwind that itself. It then visits those frames, and
  // moves `frame` to the first caller that is native. It is asked only about addresses in no module, and
  // answers with nothing if the code is not its own:
  //   std::optional<bool> leave_generated_code(cpu::FrameState& frame, bool interrupted);
  template <class Stack, class Visit>
  bool walk(const cpu::Registers& start, Stack& stack, Visit&& visit, HandOver* hand_over = nullptr);

  // When a module may be unloaded, either tell `unloads()`, which keeps the other modules' rules, or call
  // `forget_rules`.
  UnloadWatch& unloads() { return unloads_; }
  void forget_rules();
  // Changes whenever a cached rule may have become wrong.
  uint64_t rules_version() const {
    return unloads_.state() ^ uint64_t { epoch_.load(std::memory_order_acquire) } << 16;
  }

  // Fills in the id of the module at each address, as far as it can just now.
  void find_modules(std::span<const uintptr_t> addresses, uint16_t* ids, bool signals_blocked);

  // Call in the child of a fork, where the thread that held the tables' lock no longer exists.
  static void after_fork();

 private:
  static constexpr int kMaxFrames = 1 << 20;

  cpu::UnwindRule learn_rule(uintptr_t ip, bool interrupted, uint64_t key, bool signals_blocked);
  bool step_by_tables(cpu::Registers& known, int frames_behind, const cpu::FrameState& frame,
                      bool signals_blocked);
  static void prepare_hand_over(HandOver* hand_over, const cpu::Registers& known, cpu::FrameState frame,
                                bool interrupted);
  bool full_step(cpu::Registers& registers);
  const LoadedModule* module_at(uintptr_t address);

  AddressSpace& space_;
  RuleCache cache_;
  UnloadWatch unloads_;
  std::atomic<uint16_t> epoch_ = 0;
  // Recently used modules, guarded by the tables' lock.
  LoadedModule modules_[32];
  unsigned modules_seen_ = 0;
  uint16_t modules_epoch_ = 0;
  uint64_t modules_unloads_ = 0;
};

template <class Stack, class Visit>
bool Unwinder::walk(const cpu::Registers& start, Stack& stack, Visit&& visit, HandOver* hand_over) {
  using Rule = cpu::UnwindRule;
  const uint64_t epoch = epoch_.load(std::memory_order_acquire);
  const uint64_t unloads = unloads_.state();
  int checked_module = -1;
  // The common rules restore only ip, sp and fp. A complex rule may need any register, so the full steps then
  // start again from `known`, the last frame whose registers are all known.
  cpu::Registers known = start;
  int known_depth = 0;
  cpu::FrameState frame = cpu::FrameState::of(start);
  bool interrupted = start.interrupted;
  stack.enter(frame.sp);

  for (int depth = 0; depth < kMaxFrames; ++depth) {
    if (frame.ip >> cpu::kAddressBits != 0 || frame.ip == 0) [[unlikely]]
      return frame.ip == 0 && depth > 1;
    const uint64_t key = RuleCache::key(frame.ip, interrupted, epoch);
    uint64_t bits = cache_.find(key);
    if (unloads != 0 && bits != 0 && std::bit_cast<Rule>(bits).module != checked_module) [[unlikely]] {
      const uint16_t module = std::bit_cast<Rule>(bits).module;
      if (!unloads_.holds(space_, module, frame.ip - (interrupted ? 0 : 1), unloads)) bits = 0;
      if (bits != 0 && module != 0) checked_module = module;
    }
    if (bits == 0) [[unlikely]] {
      bits = std::bit_cast<uint64_t>(learn_rule(frame.ip, interrupted, key, stack.signals_blocked()));
      if (std::bit_cast<Rule>(bits).kind == Rule::kUnavailable) return false;
    }
    if (const auto own = std::bit_cast<Rule>(bits);
        own.kind == Rule::kNoTable && own.module != 0 && hand_over != nullptr) [[unlikely]] {
      const uint64_t taught = hand_over->taught->find(RuleCache::key(frame.ip, interrupted, 0));
      if (std::bit_cast<Rule>(taught).module == own.module) {
        bits = taught;
      } else {
        prepare_hand_over(hand_over, known, frame, interrupted);
        if (hand_over->is_allowed) {
          visit(StackFrame{frame.ip - (interrupted ? 0 : 1), frame.sp, own.module});
          return false;
        }
      }
    }
    const auto rule = std::bit_cast<Rule>(bits);
    if constexpr (requires { visit.leave_generated_code(frame, interrupted); }) {
      if (const auto has_left =
              rule.module == 0 ? visit.leave_generated_code(frame, interrupted) : std::nullopt) {
        if (!*has_left) return false;
        interrupted = false;
        known = frame.registers(false);
        known_depth = depth + 1;
        continue;
      }
    }
    const bool exact = interrupted || rule.kind == Rule::kSignalReturn || rule.kind == Rule::kStackBottom;
    visit(StackFrame{frame.ip - (exact ? 0 : 1), frame.sp, rule.module});

    if (rule.kind <= Rule::kNoTable) [[likely]] {
      // The loader's entry point and some runtimes' first frames have no table, and clear fp.
      if (!cpu::step(rule, frame, stack))
        return rule.kind == Rule::kNoTable && rule.module != 0 && frame.fp == 0;
      interrupted = false;
      continue;
    }
    if (rule.kind >= Rule::kOutermost) return true;
    if (rule.kind == Rule::kSignalReturn) {
      if (!cpu::step_out_of_signal(frame.sp, known, stack)) return false;
    } else if (const cpu::Registers before = known;
               !step_by_tables(known, depth - known_depth, frame, stack.signals_blocked())) {
      prepare_hand_over(hand_over, before, frame, interrupted);
      return false;
    }
    known_depth = depth + 1;
    frame = cpu::FrameState::of(known);
    interrupted = known.interrupted;
    stack.enter(frame.sp);
  }
  return false;
}

}  // namespace gyre
