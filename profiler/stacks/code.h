// What the steps of a walk from outside share.
#pragma once

#include <vector>

#include "platform/unwind/unwinder.h"

namespace gyre::stacks {

class ModuleRules;
class StackMemory;

// Where one process has its code.
class Code {
 public:
  struct Place {
    bool is_code = false;
    uint16_t module = 0;           // a number of this object's choice, or 0 for generated code
    ModuleRules* rules = nullptr;  // null for generated code, and if the module cannot be read
    uintptr_t bias = 0;            // an address in the process, less the same address in the module's file
  };

  // `may_search` allows a slow look for code that is not known yet. A walk allows that only until it has once
  // found nothing, and never for a word that is unlikely to be an address.
  virtual Place find(uintptr_t address, bool may_search) = 0;
  // Lets a language runtime unwind its generated code: it adds the frames, and moves `frame` to the first
  // native caller or returns false. Empty if the code is no runtime's.
  virtual std::optional<bool> leave_generated_code(cpu::Registers& /*frame*/, StackMemory& /*memory*/,
                                                   std::vector<StackFrame>& /*frames*/) {
    return std::nullopt;
  }
  // Tells of a rule in a module that a walk has used, if it is one that fits in a word.
  virtual void note_rule(uintptr_t /*ip*/, bool /*interrupted*/, uint16_t /*module*/,
                         cpu::UnwindRule /*rule*/) {}

 protected:
  ~Code() = default;
};

enum class WalkEnd : uint8_t {
  kRoot,    // the last frame is the first of its thread or fiber
  kCut,     // the stack goes on beyond what was copied of it
  kFailed,  // the last frame's caller could not be found
};

}  // namespace gyre::stacks
