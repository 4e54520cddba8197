#pragma once

#include <vector>

#include "platform/cpu/frame_rule.h"
#include "platform/cpu/instruction_cache.h"

// Unwind rules for code that has no table, read off its instructions.
namespace gyre::cpu {

struct InferredRules {
  // The likeliest first. Check the return address that each gives.
  std::vector<FrameRule> rules;
  // Whether the first comes from a path to a return that has nothing doubtful on it.
  bool is_certain = false;
};

// `ip` is the next instruction to run: where the thread was interrupted, or else a return address.
//
// The code is followed forward to a return, which undoes all that the function has done to the stack. That
// needs no symbol, and works in any part of a function. Where there is no such path, as in a function that
// never returns, the jumps are followed backward to what may be its start, and the code is run from there.
// `is_thorough` does that in any case, for when the certain rule has turned out wrong.
InferredRules infer_rules(InstructionCache& code, uint64_t ip, bool interrupted, bool is_thorough);

// Whether the code at `start` runs into `ip` soon, and with no jump.
bool runs_straight_to(InstructionCache& code, uint64_t start, uint64_t ip);

}  // namespace gyre::cpu
