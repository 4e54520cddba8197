// The wrappers that create and name threads. Each new thread starts its own timer before the program's code
// runs in it.
#include "profiler/agent/threads/threads.h"

#include <cstdarg>
#include <utility>

#include "platform/cpu/symbol_versions.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/linking/next.h"
#include "profiler/agent/startup/startup.h"

using namespace gyre::agent;

namespace {

// Reserves a state for a thread that is about to be created. Null if that thread is not to be profiled.
ThreadState* prepare_thread(void* function, void* argument, const pthread_attr_t* attributes,
                            bool is_pthread) {
  start();
  // A child that was forked without passing a wrapper still has its parent's channel, so its threads are not
  // profiled.
  ThreadState* thread = connection.open && !is_vfork_child() ? reserve_thread_state() : nullptr;
  if (thread == nullptr) return nullptr;
  thread->own.start_function = function;
  thread->own.start_argument = argument;
  thread->own.is_pthread = is_pthread;
  if (!is_pthread) return thread;
  prepare_for_threads();
  pthread_attr_t defaults;
  pthread_attr_init(&defaults);
  next::pthread_attr_getstacksize(attributes != nullptr ? attributes : &defaults, &thread->own.stack_size);
  sigset_t own_mask;
  const bool inherits_mask = attributes == nullptr || !next::pthread_attr_getsigmask_np.exists() ||
                             next::pthread_attr_getsigmask_np(attributes, &own_mask) != 0;
  if (inherits_mask && this_thread != nullptr) {
    thread->own.mask = this_thread->own.mask;
    thread->own.mask.defers_programs_signal = false;
    thread->own.mask.wait = MaskedWait::kNone;
  }
  return thread;
}

// A new thread's start routine. It ends in a tail call, so the program's backtraces do not show it.
template <class Result>
Result run_thread(void* state) {
  auto& thread = *static_cast<ThreadState*>(state);
  auto* function = reinterpret_cast<Result (*)(void*)>(thread.own.start_function);
  void* argument = thread.own.start_argument;
  begin_thread(thread);
  return function(argument);
}

int run_cloned_thread(void* state) {
  const int result = run_thread<int>(state);
  if (ThreadState* thread = find_thread_state(gyre::sys::thread_id())) end_thread(*thread);
  return result;
}

struct ClonedProcess {
  int (*function)(void*);
  void* argument;
};

int run_cloned_process(void* copy) {
  const auto& process = *static_cast<const ClonedProcess*>(copy);
  after_fork();
  return process.function(process.argument);
}

// glibc creates the threads of SIGEV_THREAD timers without calling the wrapper of pthread_create. So each
// callback is replaced by a stub that starts profiling its thread. There is one stub for each callback, so
// that the timer's value can pass through unchanged.
using Callback = void (*)(sigval);
constexpr size_t kStubCount = 16;
std::atomic<Callback> callbacks[kStubCount];

template <size_t Index>
void run_callback(sigval value) {
  if (ThreadState* thread =
          this_thread == nullptr ? prepare_thread(nullptr, nullptr, nullptr, true) : nullptr) {
    thread->own.stack_size = 0;
    begin_thread(*thread);
  }
  callbacks[Index].load()(value);
}

template <size_t... Index>
Callback stub_for(Callback callback, std::index_sequence<Index...> /*unused*/) {
  constexpr Callback kStubs[] = {run_callback<Index>...};
  for (size_t i = 0; i < kStubCount; ++i) {
    Callback held = nullptr;
    if (callbacks[i].compare_exchange_strong(held, callback) || held == callback) return kStubs[i];
  }
  return callback;
}

}  // namespace

GYRE_EXPORT int pthread_create(pthread_t* handle, const pthread_attr_t* attributes, void* (*function)(void*),
                               void* argument) noexcept {
  if (!next::exists_by_now(next::pthread_create)) return ENOSYS;
  ThreadState* thread = prepare_thread(reinterpret_cast<void*>(function), argument, attributes, true);
  if (thread == nullptr) return next::pthread_create(handle, attributes, function, argument);
  const int error = next::pthread_create(handle, attributes, run_thread<void*>, thread);
  if (error != 0) release_thread_state(*thread);
  return error;
}

GYRE_EXPORT int thrd_create(thrd_t* handle, thrd_start_t function, void* argument) {
  if (!next::exists_by_now(next::thrd_create)) return thrd_error;
  ThreadState* thread = prepare_thread(reinterpret_cast<void*>(function), argument, nullptr, true);
  if (thread == nullptr) return next::thrd_create(handle, function, argument);
  const int result = next::thrd_create(handle, run_thread<int>, thread);
  if (result != thrd_success) release_thread_state(*thread);
  return result;
}

GYRE_EXPORT int clone(int (*function)(void*), void* stack, int flags, void* argument, ...) noexcept {
  va_list rest;
  va_start(rest, argument);
  void* parent_tid = va_arg(rest, void*);
  void* tls = va_arg(rest, void*);
  void* child_tid = va_arg(rest, void*);
  va_end(rest);

  if (function != nullptr && (flags & (CLONE_VM | CLONE_SETTLS | CLONE_FILES)) == 0 && connection.open) {
    ClonedProcess process{function, argument};
    return next::clone(run_cloned_process, stack, flags, &process, parent_tid, tls, child_tid);
  }
  const bool is_thread = function != nullptr && (flags & CLONE_THREAD) != 0;
  ThreadState* thread =
      is_thread ? prepare_thread(reinterpret_cast<void*>(function), argument, nullptr, false) : nullptr;
  if (thread == nullptr) return next::clone(function, stack, flags, argument, parent_tid, tls, child_tid);
  const int tid = next::clone(run_cloned_thread, stack, flags, thread, parent_tid, tls, child_tid);
  if (tid < 0) release_thread_state(*thread);
  return tid;
}

GYRE_EXPORT int __clone(int (*function)(void*), void* stack, int flags, void* argument, ...) noexcept
    __attribute__((alias("clone"), leaf));

// Only the versions of timer_create that take today's timer_t are replaced. In the oldest, a timer is an int,
// and its callers go straight to glibc.
__asm__(".symver gyre_timer_create, timer_create@" GYRE_LIBRT_TIMER_GLIBC_VERSION);
__asm__(".symver gyre_timer_create, timer_create@@" GYRE_TIMER_GLIBC_VERSION ", remove");
GYRE_EXPORT int gyre_timer_create(clockid_t clock, sigevent* event, timer_t* timer) noexcept {
  if (!next::exists_by_now(next::timer_create)) {
    errno = ENOSYS;
    return -1;
  }
  if (event == nullptr || event->sigev_notify != SIGEV_THREAD) return next::timer_create(clock, event, timer);
  sigevent wrapped = *event;
  wrapped.sigev_notify_function =
      stub_for(event->sigev_notify_function, std::make_index_sequence<kStubCount>());
  return next::timer_create(clock, &wrapped, timer);
}

GYRE_EXPORT int pthread_setname_np(pthread_t thread, const char* name) noexcept {
  if (!next::exists_by_now(next::pthread_setname_np)) return ENOSYS;
  const int error = next::pthread_setname_np(thread, name);
  if (error == 0) announce_thread_name(thread_id_of(thread), name);
  return error;
}
