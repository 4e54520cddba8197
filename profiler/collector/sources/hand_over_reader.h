#pragma once

#include "platform/unwind/rule_cache.h"
#include "profiler/collector/sources/stack_decoder.h"

namespace gyre::collector {

// Finishes the walks that the library hands over (see buffer/hand_over.h), and teaches it the rules that it
// has lacked, so that it need not hand over at the same address again.
class HandOverReader final : private stacks::Code {
 public:
  using Entries = StackDecoder::Entries;

  // `taught` is the channel's table of such rules.
  HandOverReader(LiveProcess& process, std::span<RuleCache::Bucket> taught)
      : process_(process), taught_(taught) {}

  // Returns the stack as the library would have written it, had it known every rule. That is `stack` itself
  // if nothing was handed over, and otherwise lasts until the next call. The words may be anything.
  Entries finish(Entries stack, StackDecoder::FindModule find_module);

 private:
  void read(Entries hand_over, StackDecoder::FindModule find_module);
  void splice(Entries stack, stacks::WalkEnd end);

  Place find(uintptr_t address, bool may_search) override;
  void note_rule(uintptr_t ip, bool interrupted, uint16_t module, cpu::UnwindRule rule) override;

  LiveProcess& process_;
  RuleCache taught_;
  // These are of the stack that is being finished.
  uintptr_t last_sp_ = 0;
  uintptr_t words_end_ = 0;
  cpu::Registers registers_{};
  std::vector<stacks::StackMemory::Word> words_;
  std::vector<std::pair<uint16_t, PlacedModule>> modules_;
  std::vector<StackFrame> frames_;
  std::vector<buffer::ProfileEntry> whole_;
};

}  // namespace gyre::collector
