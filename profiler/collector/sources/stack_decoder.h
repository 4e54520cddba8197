#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "profiler/buffer/function_table.h"
#include "profiler/collector/sources/live_process.h"

namespace gyre::collector {

// Turns stacks into frames of a segment.
class StackDecoder {
 public:
  using Entries = std::span<const buffer::ProfileEntry>;
  // Each unwinder numbers modules in its own way. Null if there is no such module.
  using FindModule = absl::FunctionRef<const PlacedModule*(uint16_t id)>;
  // Addresses that are new to the current segment, which are worth naming ahead of the file.
  using NewAddresses = std::vector<std::pair<std::shared_ptr<Module>, uint64_t>>;

  // For a stack as StackEncoder has written it, whose words may be anything. kNone if there are no frames.
  uint32_t intern(Segment& segment, LiveProcess& process, Entries stack, FindModule find_module,
                  const buffer::FunctionTable& functions);
  // For a stack that the collector has walked. Never kNone.
  uint32_t intern(Segment& segment, LiveProcess& process, const WalkedStack& stack);

  NewAddresses take_new_addresses() { return std::exchange(new_addresses_, {}); }

 private:
  void decode_frames(Segment& segment, LiveProcess& process, Entries stack, FindModule find_module,
                     const buffer::FunctionTable& functions);
  void add_walked_frames(Segment& segment, LiveProcess& process, const WalkedStack& stack);
  uint32_t intern_frames(Segment& segment, LiveProcess& process);

  NewAddresses new_addresses_;
  std::vector<Frame> frames_;  // of the stack being read, innermost first
  // The last stack, outermost first, with its nodes. Most of the next is likely the same.
  std::vector<std::pair<Frame, uint32_t>> last_stack_;
  uint64_t last_segment_ = 0;
};

}  // namespace gyre::collector
