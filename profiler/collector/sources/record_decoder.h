#pragma once

#include <span>

#include "profiler/collector/sources/live_process.h"

namespace gyre::collector {

// Moves records from the rings into the history. A record's words may be anything.
class RecordDecoder {
 public:
  using Entries = std::span<const buffer::ProfileEntry>;
  // Addresses that are new to the current segment, which are worth naming ahead of the file.
  using NewAddresses = std::vector<std::pair<std::shared_ptr<Module>, uint64_t>>;

  explicit RecordDecoder(History& history) : history_(history) {}

  void decode(LiveProcess& process, const buffer::Record& record, int64_t now);

  // In the current segment; kNone if there are no frames. The module ids of a blocked thread's stack are
  // `remote`.
  uint32_t intern_stack(LiveProcess& process, Entries stack, bool remote) {
    return intern_stack(history_.current(), process, stack, remote);
  }
  uint32_t intern_stack(Segment& segment, LiveProcess& process, Entries stack, bool remote);

  NewAddresses take_new_addresses() { return std::exchange(new_addresses_, {}); }

 private:
  // What a record has before its stack.
  struct Values {
    std::optional<buffer::SampleKind> sample;
    std::optional<buffer::ProfileEntry> marker;
    int64_t time = 0;
    int64_t cpu_time = 0;
    int64_t responsiveness = 0;
    uint64_t frame_number = 0;
  };

  Entries read_values(LiveProcess& process, LiveThread& thread, Entries body, int64_t now, Values& values);
  void decode_frames(Segment& segment, LiveProcess& process, Entries stack, bool remote);
  void add_sample(LiveProcess& process, LiveThread& thread, const Values& values, Entries stack);
  void add_stall(const LiveThread& thread, const Values& values);
  void add_marker(LiveProcess& process, LiveThread& thread, const Values& values, Entries stack);

  History& history_;
  NewAddresses new_addresses_;
  std::vector<Frame> frames_;  // of the stack being read, innermost first
  // The last stack, outermost first, with its nodes. Most of the next is likely the same.
  std::vector<std::pair<Frame, uint32_t>> last_stack_;
  uint64_t last_segment_ = 0;
  std::unique_ptr<buffer::MarkerStore::Scratch> scratch_ = std::make_unique<buffer::MarkerStore::Scratch>();
};

}  // namespace gyre::collector
