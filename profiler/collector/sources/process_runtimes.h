#pragma once

#include <absl/container/flat_hash_map.h>

#include "profiler/collector/sources/code_map.h"
#include "profiler/model/interner.h"
#include "profiler/runtimes/interface/runtime.h"

namespace gyre::collector {

// The language runtimes of one process, for the stacks that the collector walks itself. Each is recognised
// when a stack first has a frame in its module, or in generated code.
class ProcessRuntimes final : private runtimes::Names {
 public:
  ProcessRuntimes(CodeMap& code, const std::string& process_name, Notes& notes, bool is_on);
  ProcessRuntimes(const ProcessRuntimes&) = delete;
  ProcessRuntimes& operator=(const ProcessRuntimes&) = delete;

  // When the runtime's memory is read, beside the native stack.
  enum class Moment : uint8_t {
    kSame,   // the thread is blocked or stopped
    kLater,  // it has run on, so the frames are kept only if they fit the whole native stack
  };

  // Fills in the script frames of a stack whose native frames have just been walked. `own_tid` and `hint` are
  // as in runtimes::Thread. Returns the runtime's name for the thread, if any, which lasts until the next
  // call.
  std::string_view add_frames(pid_t own_tid, uintptr_t& hint, stacks::StackMemory& memory, WalkedStack& stack,
                              Moment moment);

  // A runtimes::Wait. It must not outlive this object. Memory is read through the thread `tid`.
  struct Wait {
    // Only for a global lock.
    std::optional<runtimes::LockOwner> read_owner(pid_t tid) const;

    const runtimes::Runtime* runtime;
    runtimes::Wait::Kind kind;
    uintptr_t object;
    bool is_in_module;  // the object is
    std::string joined_thread;
  };
  // Asks the runtimes that have been recognised.
  std::optional<Wait> explain_wait(pid_t tid, const runtimes::Sleeper& sleeper) const;

  // Whether a runtime has been recognised in the module.
  bool is_runtime(uint16_t module) const {
    const auto known = by_module_.find(module);
    return known != by_module_.end() && known->second.runtime != nullptr;
  }

 private:
  class Host;

  const runtimes::Recognition& runtime_in(uint16_t module, runtimes::Memory& memory);

  std::optional<bool> leave_generated_code(cpu::Registers& frame, stacks::StackMemory& memory,
                                           std::vector<StackFrame>& frames);

  std::optional<uint32_t> add(const runtimes::Function& function) override;
  uint64_t epoch() const override { return epoch_; }

  CodeMap& code_;
  const std::string& process_name_;
  Notes& notes_;
  const bool is_on_;
  absl::flat_hash_map<uint16_t, runtimes::Recognition> by_module_;  // by the ids of the CodeMap
  std::vector<runtimes::Runtime*> with_code_;                       // those that unwind their generated code
  std::vector<std::unique_ptr<void, void (*)(void*)>> allocations_;
  model::Interner<std::string> rows_;
  uint64_t epoch_ = 0;
  uint8_t language_ = 0;  // of the walk that is under way
};

}  // namespace gyre::collector
