#pragma once

#include <gtest/gtest.h>

#include "profiler/collector/sources/code_map.h"
#include "tests/support/process.h"

namespace gyre::test {

// What the collector keeps of one process's code.
struct ProcessCode {
  explicit ProcessCode(pid_t pid) : files(cache, pid), code(files, pid, leaving_since) {}

  collector::WalkedStack walk(const cpu::Registers& registers, const stacks::StackMemory& memory) {
    collector::WalkedStack stack;
    code.walk(registers, memory, stack);
    return stack;
  }

  Strings names_of(const collector::WalkedStack& stack) const {
    Strings names;
    for (const StackFrame& frame : stack.frames) {
      const collector::PlacedModule* placed = code.module(frame.module);
      names.push_back(placed ? placed->module->functions_at(frame.address - placed->start)[0].function : "?");
    }
    return names;
  }

  collector::Notes notes{[](const std::string& note) { ADD_FAILURE() << note; }};
  collector::ModuleCache cache{notes};
  int64_t leaving_since = INT64_MAX;
  collector::ModuleFiles files;
  collector::CodeMap code;
};

}  // namespace gyre::test
