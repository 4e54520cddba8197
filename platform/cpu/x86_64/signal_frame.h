#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstdint>
#include <cstring>

#include "platform/cpu/registers.h"
#include "platform/cpu/stack_switch.h"

namespace gyre::cpu {

// The least size that sigaltstack accepts.
constexpr size_t kLeastSignalStack = 2048;

// What the kernel pushes for a signal: a return address, the context, the siginfo and the vector
// registers. sigreturn accepts it from anywhere, so it can be moved to another stack.
class SignalFrame {
 public:
  SignalFrame(siginfo_t* info, ucontext_t* context) : info_(info), context_(context) {}

  // On this CPU the kernel passes a handler all three arguments, even without SA_SIGINFO.
  static void complete_arguments(void* /*handler_frame*/, siginfo_t*& /*info*/, void*& /*context*/) {}

  // Whether the kernel itself called the handler whose GYRE_THIS_FRAME() is `handler_frame`. False
  // if another handler has chained to it.
  static bool made_for(const void* handler_frame, const void* context) {
    return static_cast<const char*>(handler_frame) + 16 == context;
  }

  uintptr_t start() const { return reinterpret_cast<uintptr_t>(context_) - sizeof(void*); }

  // Copies the frame to end at or below `top`. Does nothing if it would reach below `bottom`.
  void move_below(uintptr_t top, uintptr_t bottom) {
    const uintptr_t shift = (top - end()) & ~uintptr_t{63};  // the vector registers' alignment
    if (start() + shift < bottom) return;
    std::memcpy(reinterpret_cast<void*>(start() + shift), reinterpret_cast<void*>(start()), end() - start());
    info_ = shifted(info_, shift);
    context_ = shifted(context_, shift);
    context_->uc_mcontext.fpregs = shifted(context_->uc_mcontext.fpregs, shift);
  }

  [[noreturn]] void enter(int signal, void* handler, const uint64_t* mask) const {
    gyre_enter_signal_handler(signal, info_, context_, reinterpret_cast<void*>(start()), handler, mask);
  }

 private:
  template <class T>
  static T* shifted(T* pointer, uintptr_t shift) {
    return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(pointer) + shift);
  }

  uintptr_t end() const {
    constexpr size_t kLegacySize = 512;
    const auto vectors = reinterpret_cast<uintptr_t>(context_->uc_mcontext.fpregs);
    const auto* extension =
        reinterpret_cast<const _fpx_sw_bytes*>(vectors + kLegacySize - sizeof(_fpx_sw_bytes));
    return vectors + (extension->magic1 == FP_XSTATE_MAGIC1 ? extension->extended_size : kLegacySize);
  }

  siginfo_t* info_;
  ucontext_t* context_;
};

}  // namespace gyre::cpu
