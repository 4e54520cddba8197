#include "profiler/agent/threads/threads.h"

#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <climits>

#include "platform/signal_safe/clock.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/linking/next.h"
#include "profiler/agent/threads/signal_masks.h"
#include "profiler/agent/threads/signal_stacks.h"
#include "profiler/agent/threads/thread_clocks.h"

namespace gyre::agent {
namespace {

using buffer::EventKind;

constexpr size_t kNameSize = 16;
// pthread_setspecific allocates for any key from this one on, which a signal handler must not do.
constexpr pthread_key_t kKeysWithoutAllocation = 32;

pthread_key_t end_key = PTHREAD_KEYS_MAX;

void post_with_own_name(buffer::Event event) {
  char name[kNameSize + 1] = {};
  sys::call(SYS_prctl, PR_GET_NAME, name, 0, 0, 0);
  event.text = name;
  post(event);
}

buffer::Event start_event(const ThreadState& thread) {
  return {.kind = EventKind::kThreadStart,
          .tid = static_cast<uint32_t>(thread.tid),
          .value = sys::to_word(&thread.labels)};
}

// The destructor of `end_key`. It sets the key again for a few rounds, so that the thread is still sampled
// during the program's own destructors.
void on_thread_exit(void* state) {
  auto& thread = *static_cast<ThreadState*>(state);
  if (++thread.own.destructor_rounds < PTHREAD_DESTRUCTOR_ITERATIONS - 1) {
    next::pthread_setspecific(end_key, state);
  } else {
    end_thread(thread);
  }
}

// The bounds of the calling thread's stack: from any stack pointer within them, memory is readable up to
// their top. They are empty if unknown.
StackBounds find_stack(const ThreadState& thread) {
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  if (const size_t size = thread.own.stack_size; size != 0) {
    // glibc puts its thread descriptor in the top pages of the stack.
    const uintptr_t top = pthread_self();
    const StackBounds bounds{top - size + 2 * cpu::page_size(), top};
    return bounds.contains(here) ? bounds : StackBounds{};
  }
  // The kernel maps nothing else within this distance of the top of the main thread's stack.
  constexpr uintptr_t kReserved = 120 << 20;
  rlimit limit{};
  sys::call(SYS_prlimit64, 0, RLIMIT_STACK, nullptr, &limit);
  const uintptr_t top = getauxval(AT_RANDOM);
  return thread.tid == connection.pid ? StackBounds{top - std::min(limit.rlim_cur, kReserved), top}
                                      : StackBounds{};
}

void reclaim_dead_threads() {
  for (ThreadState* thread = first_thread_state(); thread != nullptr; thread = thread->next) {
    if (!thread->own.is_pthread) reclaim_if_ended(*thread);
  }
}

}  // namespace

void prepare_for_threads() {
  if (end_key == PTHREAD_KEYS_MAX && next::pthread_key_create.exists())
    next::pthread_key_create(&end_key, on_thread_exit);
}

pid_t thread_id_of(pthread_t thread) {
  if (!next::pthread_getcpuclockid.exists()) return connection.pid;  // without libpthread there is one thread
  clockid_t clock = 0;
  return next::pthread_getcpuclockid(thread, &clock) == 0 ? ~(clock >> 3) : 0;
}

void set_up_own_thread(ThreadState& thread, ucontext_t* context) {
  // In a thread that glibc did not create, pthread_self() is another thread's, or invalid.
  if (context != nullptr) thread.own.is_pthread = thread_id_of(pthread_self()) == thread.tid;
  if (thread.own.is_pthread) {
    this_thread = &thread;
    if (end_key < (context == nullptr ? PTHREAD_KEYS_MAX : kKeysWithoutAllocation))
      next::pthread_setspecific(end_key, &thread);
    thread.own.stack = find_stack(thread);
  }
  install_signal_stack(thread, context);
  thread.own.is_set_up = true;
}

void begin_thread(ThreadState& thread) {
  const pid_t tid = sys::thread_id();
  if (tid < 0) return release_thread_state(thread);
  if (!thread.own.is_pthread) reclaim_dead_threads();
  assign_thread_state(thread, tid);
  set_up_own_thread(thread, nullptr);
  virtualise_mask(thread);
  if (!create_timer(thread)) return;
  post_with_own_name(start_event(thread));
  follow_recording_state(thread);
}

void end_thread(ThreadState& thread) {
  // The signal is blocked because the perf clock may still fire, and this signal stack is about to be reused
  // by another thread.
  change_signal_mask(SIG_BLOCK, thread.own.mask.clock_bit());
  delete_timer(thread);
  post_with_own_name({.kind = EventKind::kThreadEnd,
                      .tid = static_cast<uint32_t>(thread.tid),
                      .value = static_cast<uint64_t>(clock::thread_cpu_time())});
  if (!remove_signal_stack(thread)) return;
  if (thread.own.is_pthread) this_thread = nullptr;
  release_thread_state(thread);
}

ThreadState* ensure_thread() {
  static thread_local constinit bool tried = false;
  if (this_thread != nullptr || !connection.open || std::exchange(tried, true) || is_vfork_child())
    return this_thread;
  const ScopedSignalBlock block;
  ThreadState* thread = find_thread_state(sys::thread_id());
  if (thread == nullptr && register_thread(sys::thread_id())) thread = find_thread_state(sys::thread_id());
  if (thread == nullptr) return nullptr;
  thread->own.is_pthread = true;
  if (!thread->own.is_set_up) set_up_own_thread(*thread, nullptr);
  return this_thread = thread;
}

bool register_thread(pid_t tid) {
  ThreadState* thread = find_thread_state(tid);
  if (thread == nullptr) {
    thread = tid > 0 ? reserve_thread_state() : nullptr;
    if (thread == nullptr) return false;
    assign_thread_state(*thread, tid);
    if (!create_timer(*thread)) {
      release_thread_state(*thread);
      return false;
    }
  }
  reregister_thread(*thread);
  return true;
}

bool reclaim_if_ended(ThreadState& thread) {
  pid_t tid = thread.tid;
  if (tid <= 0 || sys::call(SYS_tgkill, connection.pid, tid, 0) != -ESRCH) return false;
  if (thread.tid.compare_exchange_strong(tid, ThreadState::kReserved)) {
    delete_timer(thread);
    release_thread_state(thread);
  }
  return true;
}

void reregister_thread(ThreadState& thread) {
  thread.own.perf_permission = PerfPermission::kNone;  // a new collector has been told nothing
  post(start_event(thread));
  if (!thread.own.mask.defers_programs_signal) resume_timer(thread);
}

void keep_only_this_thread(ThreadState* thread) {
  for (ThreadState* other = first_thread_state(); other != nullptr; other = other->next) {
    if (other != thread) release_thread_state(*other);
  }
  if (thread == nullptr) return;
  assign_thread_state(*thread, connection.pid);
  thread->own.timer = -1;  // the child of a fork inherits no timers
  thread->own.perf_permission = PerfPermission::kNone;
  if (!connection.open || !create_timer(*thread)) return;
  post_with_own_name(start_event(*thread));
  follow_recording_state(*thread);
}

void announce_thread_name(pid_t tid, const char* name) {
  post({.kind = EventKind::kThreadName,
        .tid = static_cast<uint32_t>(tid),
        .text = {name, strnlen(name, kNameSize - 1)}});
}

}  // namespace gyre::agent
