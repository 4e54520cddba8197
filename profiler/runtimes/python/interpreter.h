#pragma once

#include "profiler/runtimes/python/frame_chain.h"

namespace gyre::runtimes::python {

// CPython in one process. It finds a thread's PyThreadState in the runtime's own lists, and so needs neither
// the GIL nor thread-local storage.
class Interpreter final : public Runtime {
 public:
  // Zeroed memory is empty. It is kept apart so that no constructor touches its pages.
  struct Caches {
    CodeCache code;
    FramePages frame_pages;
  };

  Interpreter(const Layout& layout, const Places& places, Caches& caches)
      : layout_(layout), places_(places), caches_(caches) {}

  Walk walk(const Thread& thread, Memory& memory, Names& names, Workspace& room) override;
  Wait explain_wait(const Sleeper& sleeper, Memory& memory, std::span<char> text) const override;
  std::optional<LockOwner> owner_of(uintptr_t lock, Memory& memory) const override;
  bool is_owner(uintptr_t lock, uintptr_t hint, Memory& memory) const override;

 private:
  // How well a thread state's frames match the native stack.
  enum class Fit : uint8_t {
    kNone,     // it is another thread's, or its chain is broken
    kPartial,  // calls of the loop inside its innermost frame are unexplained: they may be a subinterpreter's
    kWhole,
  };

  bool read_record(uintptr_t state, Memory& memory, ThreadRecord& record) const;
  uintptr_t finalizer(Memory& memory) const;
  bool has_subinterpreters(Memory& memory) const;
  template <class Visit>
  void for_each_state(Memory& memory, Visit visit) const;
  uintptr_t guess_pthread(const Thread& thread, Memory& memory) const;
  Fit try_state(uintptr_t state, uintptr_t pthread, const Thread& thread, Memory& memory,
                FrameChain& chain) const;
  Fit search(const Thread& thread, Memory& memory, FrameChain& chain) const;
  uintptr_t global_lock_at(uintptr_t futex, Memory& memory) const;
  size_t count_loop_calls(std::span<const StackFrame> native) const;

  const Layout layout_;
  const Places places_;
  Caches& caches_;
};

}  // namespace gyre::runtimes::python
