#pragma once

#include <csignal>
#include <cstdint>
#include <cstring>

#include "platform/signal_safe/syscall.h"

namespace gyre {

// A signal set as the kernel has it. libc's sigset_t begins with this word.
using SignalMask = uint64_t;

constexpr SignalMask kAllSignals = ~SignalMask{0};
constexpr SignalMask signal_bit(int signal) { return SignalMask{1} << (signal - 1); }

inline SignalMask mask_of(const sigset_t& set) { return set.__val[0]; }
inline void store_mask(sigset_t& set, SignalMask mask) { set.__val[0] = mask; }

// Returns the previous mask.
inline SignalMask change_signal_mask(int how, SignalMask mask) {
  SignalMask previous = 0;
  sys::call(SYS_rt_sigprocmask, how, &mask, &previous, sizeof mask);
  return previous;
}

class ScopedSignalBlock {
 public:
  explicit ScopedSignalBlock(bool needed = true)
      : blocked_(needed && sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &kAllSignals, &previous_,
                                     sizeof previous_) == 0) {}
  ScopedSignalBlock(const ScopedSignalBlock&) = delete;
  ScopedSignalBlock& operator=(const ScopedSignalBlock&) = delete;
  ~ScopedSignalBlock() {
    if (blocked_) change_signal_mask(SIG_SETMASK, previous_);
  }

 private:
  SignalMask previous_ = 0;
  bool blocked_;
};

}  // namespace gyre
