#pragma once

#include <ucontext.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstring>

#include "platform/cpu/registers.h"
#include "platform/cpu/stack_switch.h"

namespace gyre::cpu {

// The least size that sigaltstack accepts.
constexpr size_t kLeastSignalStack = 5120;

// A context ends in a list of records, each with a magic number and a size. Returns null if there is no such
// record.
template <class Record>
Record* find_context_record(const ucontext_t& context, uint32_t magic) {
  const unsigned char* records = context.uc_mcontext.__reserved;
  for (size_t offset = 0; offset + sizeof(Record) <= sizeof context.uc_mcontext.__reserved;) {
    const auto* header = reinterpret_cast<const _aarch64_ctx*>(records + offset);
    if (header->magic == magic) return reinterpret_cast<Record*>(reinterpret_cast<uintptr_t>(header));
    if (header->size == 0) break;
    offset += header->size;
  }
  return nullptr;
}

// What the kernel pushes for a signal: the siginfo, the context, the vector registers that do not fit in
// that, and a frame record. sigreturn accepts it from anywhere, so it can be moved to another stack.
class SignalFrame {
 public:
  SignalFrame(siginfo_t* info, ucontext_t* /*context*/) : start_(reinterpret_cast<uintptr_t>(info)) {}

  // Without SA_SIGINFO, the kernel pushes the same frame but does not pass its addresses. This fills them in,
  // if the handler whose GYRE_THIS_FRAME() is `handler_frame` is going to return to rt_sigreturn.
  [[gnu::always_inline]] static void complete_arguments(void* handler_frame, siginfo_t*& info,
                                                        void*& context) {
    const auto* next = reinterpret_cast<const uint32_t*>(
        code_address(reinterpret_cast<uintptr_t>(__builtin_return_address(0))));
    if (next[0] != a64::kLoadSigreturn || next[1] != a64::kSystemCall) return;
    info = static_cast<siginfo_t*>(handler_frame);
    context = info + 1;
  }

  // Whether the kernel itself called the handler whose GYRE_THIS_FRAME() is `handler_frame`. False if another
  // handler has chained to it.
  static bool made_for(const void* handler_frame, const void* context) {
    return static_cast<const char*>(handler_frame) + sizeof(siginfo_t) == context;
  }

  uintptr_t start() const { return start_; }

  // Copies the frame to end at or below `top`. Does nothing if it would reach below `bottom`.
  void move_below(uintptr_t top, uintptr_t bottom) {
    const uintptr_t size = record() + kRecordSize - start_;
    const uintptr_t start = (top - size) & ~uintptr_t{15};
    if (start < bottom) return;
    std::memcpy(reinterpret_cast<void*>(start), reinterpret_cast<void*>(start_), size);
    const uintptr_t shift = start - start_;
    start_ = start;
    if (extra_context* more = extra()) more->datap += shift;
  }

  [[noreturn]] void enter(int signal, void* handler, const uint64_t* mask) const {
    gyre_enter_signal_handler(signal, reinterpret_cast<siginfo_t*>(start_), context(),
                              reinterpret_cast<void*>(record()), handler, mask);
  }

 private:
  static constexpr uintptr_t kRecordSize = 16;

  ucontext_t* context() const { return reinterpret_cast<ucontext_t*>(start_ + sizeof(siginfo_t)); }
  extra_context* extra() const { return find_context_record<extra_context>(*context(), EXTRA_MAGIC); }

  uintptr_t record() const {
    const extra_context* more = extra();
    return std::max<uintptr_t>(reinterpret_cast<uintptr_t>(context() + 1),
                               more == nullptr ? 0 : more->datap + more->size);
  }

  uintptr_t start_;
};

// Whether the thread has a guarded control stack, which allows only the returns that the kernel has prepared.
inline bool has_shadow_stack() {
  register uint64_t missing asm("x16") = 1;
  asm volatile("hint #40" : "+r"(missing));  // chkfeat, which does nothing on an older CPU
  return missing == 0;
}

}  // namespace gyre::cpu
