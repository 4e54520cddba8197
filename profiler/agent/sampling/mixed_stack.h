#pragma once

#include "profiler/agent/sampling/known_runtimes.h"
#include "profiler/agent/threads/thread_state.h"
#include "profiler/buffer/function_table.h"

namespace gyre::agent {

// Makes a stack that has a language runtime's frames among the native ones. The native walk comes first and
// is kept here, since a runtime checks its frames against it.
//
// The object is large. A thread maps one when it first needs it, and touches only the start of each array.
class MixedStack final : private runtimes::Names {
 public:
  // Whether stacks have to be made this way.
  static bool is_needed();
  // The thread has one for its signal handler, and one for its own calls. Null if there is no memory.
  static MixedStack* of(ThreadState& thread, bool in_handler);

  // `live_stack` is known to be readable.
  void begin(StackBounds live_stack) {
    native_count_ = 0;
    memory_.emplace(live_stack);
  }
  void operator()(const StackFrame& frame) {
    if (native_count_ < kMaxNativeFrames) native_[native_count_] = frame;
    ++native_count_;
  }
  std::optional<bool> leave_generated_code(cpu::FrameState& frame, bool interrupted);
  bool has_overflowed() const { return native_count_ > kMaxNativeFrames; }

  // Walks the runtime's frames, and writes both kinds.
  std::span<const buffer::ProfileEntry> finish(ThreadState& thread, bool reached_root,
                                               buffer::StackEncoder& encoder);

 private:
  static constexpr size_t kMaxNativeFrames = 16384;

  runtimes::Walk walk_runtimes(ThreadState& thread, bool reached_root);
  bool is_name_due(pid_t tid);
  void announce_name(std::string_view name);

  std::optional<uint32_t> add(const runtimes::Function& function) override;
  uint64_t epoch() const override { return table_->epoch(); }

  // What has been done about the runtime's name for a thread, in one recording.
  struct Naming {
    pid_t tid = 0;
    uint64_t recording = 0;
    uint32_t walks = 0;
    uint64_t announced = 0;  // a hash of the name
  };

  Naming naming_;
  buffer::FunctionTable* table_;
  buffer::StackEncoder* encoder_;
  uint8_t language_;
  size_t native_count_;
  std::optional<OwnMemory> memory_;  // for the present walk
  buffer::FunctionRow::Bytes row_;
  StackFrame native_[kMaxNativeFrames];
  runtimes::Workspace room_;
};

}  // namespace gyre::agent
