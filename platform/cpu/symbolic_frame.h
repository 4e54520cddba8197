#pragma once

#include <optional>
#include <vector>

#include "platform/cpu/frame_rule.h"
#include "platform/cpu/instruction_cache.h"

namespace gyre::cpu {

// Runs instructions on symbols in place of values. It knows each register, and each word that has been stored
// in the stack, in terms of the registers that it began with. A copy can follow another path.
//
// A call is taken to change nothing. Code that relies on a register across a call has its reasons, even where
// the ABI gives none, and no other register matters.
class SymbolicFrame {
 public:
  SymbolicFrame();

  void run(const Effect& effect);

  // The rule for the place where this began, if the function returns now.
  std::optional<FrameRule> rule_if_returning() const;
  // The rule for the present place, if this began at the function's start.
  std::optional<FrameRule> rule_if_entered() const;

  // Whether the stack pointer is as it was at a call. If the function seems to return like that, the call has
  // most likely never returned, and the code after it is the next function.
  bool is_at_level_of_call() const { return sp_at_call_ == registers_[Registers::kSp]; }
  bool has_released_stack() const;
  // A thread's first function says that it has no caller by clearing the frame pointer without saving it.
  bool has_ended_frame_chain() const;

 private:
  // A symbol plus an offset. The symbols below Registers::kCount are the registers' first values.
  struct Value {
    Value operator+(int32_t more) const { return {symbol, offset + more}; }
    bool operator==(const Value&) const = default;

    int32_t symbol;
    int64_t offset = 0;
  };
  struct Word {
    Value address;
    Value value;
  };
  static constexpr int32_t kZero = -1;

  Value new_symbol() { return {next_symbol_++}; }
  bool is_in_stack(Value address) const;
  Value load(Value address);
  void store(Value address, Value value);
  void run_load(const Effect& effect);
  void run_store(const Effect& effect);
  Value word_at(Value address) const;
  Formula formula_of(Value value, std::optional<Value> frame_base) const;
  Formula find_first_sp() const;

  std::array<Value, Registers::kCount> registers_;
  std::vector<Word> stored_;
  std::vector<Word> loaded_;  // words that were there at the beginning, with the symbols that they were given
  std::optional<Value> sp_at_call_;
  int32_t next_symbol_ = Registers::kCount;
};

}  // namespace gyre::cpu
