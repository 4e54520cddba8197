#include "profiler/agent/threads/thread_state.h"

#include <sys/mman.h>

namespace gyre::agent {

thread_local constinit ThreadState* this_thread = nullptr;

namespace {

std::atomic<ThreadState*> all_states;
std::atomic<int> free_count;
std::atomic<ThreadState*> hints[1024];  // a cache for find_thread_state, indexed by thread id

std::atomic<ThreadState*>& hint_for(pid_t tid) {
  return hints[static_cast<unsigned>(tid) % std::size(hints)];
}

ThreadState* map_thread_state() {
  const size_t kSize = cpu::page_size() + ThreadState::kSignalStackSize + sizeof(ThreadState);
  char* memory = sys::map(nullptr, kSize, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK);
  if (memory == nullptr) return nullptr;
  sys::call(SYS_mprotect, memory, cpu::page_size(), PROT_NONE);
  auto* thread = reinterpret_cast<ThreadState*>(memory + cpu::page_size() + ThreadState::kSignalStackSize);
  thread->mapping.mark(memory, kSize);
  thread->tid = ThreadState::kReserved;
  thread->next = all_states.load();
  while (!all_states.compare_exchange_weak(thread->next, thread)) continue;
  return thread;
}

ThreadState* reuse_thread_state() {
  for (ThreadState* thread = all_states; thread != nullptr && free_count > 0; thread = thread->next) {
    pid_t free = 0;
    if (thread->tid.load(std::memory_order_relaxed) == 0 &&
        thread->tid.compare_exchange_strong(free, ThreadState::kReserved)) {
      --free_count;
      return thread;
    }
  }
  return nullptr;
}

}  // namespace

ThreadState* reserve_thread_state() {
  ThreadState* thread = reuse_thread_state();
  if (thread != nullptr) {
    thread->labels.clear();
    thread->spans.clear();
  } else if (thread = map_thread_state(); thread == nullptr) {
    return nullptr;
  }
  thread->own = {};
  thread->own.timer = -1;
  thread->own.programs_signal_stack.ss_flags = SS_DISABLE;
  return thread;
}

void assign_thread_state(ThreadState& thread, pid_t tid) {
  thread.tid = tid;
  hint_for(tid) = &thread;
}

void release_thread_state(ThreadState& thread) {
  if (thread.tid.exchange(0) != 0) ++free_count;
}

ThreadState* first_thread_state() { return all_states; }

ThreadState* find_thread_state(pid_t tid) {
  if (tid <= 0) return nullptr;
  ThreadState* thread = hint_for(tid);
  if (thread != nullptr && thread->tid == tid) return thread;
  for (thread = all_states; thread != nullptr && thread->tid != tid;) thread = thread->next;
  if (thread != nullptr) hint_for(tid) = thread;
  return thread;
}

ThreadState* own_thread_state() {
  const pid_t tid = sys::thread_id();
  return tid < 0 ? this_thread : find_thread_state(tid);
}

ThreadState* interrupted_thread_state(const ucontext_t& context) {
  const stack_t& stack = context.uc_stack;
  if (stack.ss_size != ThreadState::kSignalStackSize) return find_thread_state(sys::thread_id());
  return reinterpret_cast<ThreadState*>(static_cast<char*>(stack.ss_sp) + stack.ss_size);
}

}  // namespace gyre::agent
