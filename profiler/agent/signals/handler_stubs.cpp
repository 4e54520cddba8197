#include "profiler/agent/signals/handler_stubs.h"

#include <array>
#include <atomic>
#include <utility>

#include "platform/cpu/signal_frame.h"
#include "profiler/agent/signals/interrupted_calls.h"
#include "profiler/agent/threads/signal_masks.h"
#include "profiler/agent/threads/signal_stacks.h"
#include "profiler/agent/threads/thread_clocks.h"

namespace gyre::agent {
namespace {

using Handler = void (*)(int, siginfo_t*, void*);

template <class To, class From>
To convert(From function) {
  return reinterpret_cast<To>(reinterpret_cast<uintptr_t>(function));
}

constexpr size_t kStubCount = 128;
std::atomic<Handler> handlers[kStubCount];

std::atomic<SignalMask> signals_that_mask_clock;

[[gnu::noinline]] void prepare_for_handler(int signal, ucontext_t& context) {
  note_programs_signal(context);
  ThreadState* thread = thread_with_free_signal_stack(context, sys::to_word(&context));
  if (thread == nullptr) return;
  MaskView& view = thread->own.mask;
  ++view.signals_handled;
  const bool may_mask_clock =
      (signals_that_mask_clock & signal_bit(signal)) != 0 || view.wait != MaskedWait::kNone;
  const SignalMask real = may_mask_clock ? change_signal_mask(SIG_BLOCK, 0) : 0;
  if (virtualise_handlers_mask(view, mask_of(context.uc_sigmask), real) != real)
    change_signal_mask(SIG_UNBLOCK, view.clock_bit());
}

// A stub. It ends in a tail call, so the program's backtraces do not show it.
template <size_t Index>
void run_handler(int signal, siginfo_t* info, void* context) {
  cpu::SignalFrame::complete_arguments(GYRE_THIS_FRAME(), info, context);
  if (cpu::SignalFrame::made_for(GYRE_THIS_FRAME(), context))
    prepare_for_handler(signal, *static_cast<ucontext_t*>(context));
  handlers[Index].load()(signal, info, context);
}

template <size_t... Index>
constexpr std::array<Handler, kStubCount> make_stubs(std::index_sequence<Index...> /*unused*/) {
  return {run_handler<Index>...};
}

constexpr std::array<Handler, kStubCount> kStubs = make_stubs(std::make_index_sequence<kStubCount>());

}  // namespace

sighandler_t behind_stub(sighandler_t handler) {
  if (handler == SIG_DFL || handler == SIG_IGN || handler == SIG_ERR) return handler;
  const auto wanted = convert<Handler>(handler);
  for (size_t i = 0; i < kStubCount; ++i) {
    Handler held = nullptr;
    if (kStubs[i] == wanted || handlers[i].compare_exchange_strong(held, wanted) || held == wanted)
      return convert<sighandler_t>(kStubs[i]);
  }
  return handler;
}

sighandler_t without_stub(sighandler_t installed) {
  for (size_t i = 0; i < kStubCount; ++i) {
    if (convert<sighandler_t>(kStubs[i]) == installed) return convert<sighandler_t>(handlers[i].load());
  }
  return installed;
}

void note_handlers_mask(int signal, const sigset_t& mask) {
  if ((mask_of(mask) & kClockBits) != 0) signals_that_mask_clock |= signal_bit(signal);
}

}  // namespace gyre::agent
