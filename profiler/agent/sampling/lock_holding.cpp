#include "profiler/agent/sampling/lock_holding.h"

#include <linux/futex.h>

#include "profiler/agent/connection/connection.h"
#include "profiler/agent/sampling/known_runtimes.h"
#include "profiler/agent/sampling/stack_capture.h"

namespace gyre::agent {
namespace {

using buffer::ProfileEntry;
using buffer::Tag;

// A sample has up to five other values before its stack.
static_assert(5 + std::extent_v<decltype(buffer::LockWatch::owner_fields)> +
                  buffer::StackEncoder::kMaxEntries <=
              buffer::RecordRing::kMaxBody);

// A lock's memory can be unmapped at any moment, so the kernel does the comparing. A requeue of no threads
// does nothing else.
bool word_equals(uintptr_t address, pid_t value) {
  return sys::call(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, address, value) == 0;
}

bool holds_global_lock(const ThreadState& thread, uintptr_t lock) {
  return std::ranges::any_of(known_runtimes(), [&](const KnownRuntime& known) {
    OwnMemory memory;
    const runtimes::Runtime* runtime = known.recognition.runtime;
    return runtime != nullptr && runtime->is_owner(lock, thread.own.runtime_hint, memory);
  });
}

}  // namespace

ProfileEntry* put_held_locks(const ThreadState& thread, ProfileEntry* out) {
  for (const auto& field : connection.channel().header().locks.owner_fields) {
    const uintptr_t address = field.load(std::memory_order_relaxed);
    if (address != 0 && (holds_global_lock(thread, address) || word_equals(address, thread.tid)))
      *out++ = {Tag::kLock, address};
  }
  return out;
}

bool claim_awaited_wake(uintptr_t futex, uint64_t operation) {
  const int command = static_cast<int>(operation) & FUTEX_CMD_MASK;
  if ((command != FUTEX_WAKE && command != FUTEX_WAKE_BITSET) || futex == 0 ||
      !connection.open.load(std::memory_order_acquire)) {
    return false;
  }
  buffer::LockWatch::Word* word = connection.channel().header().locks.find_awaited(futex);
  return word != nullptr && word->compare_exchange_strong(futex, 0, std::memory_order_relaxed);
}

void record_wake(uintptr_t futex, int64_t time, const void* frame) {
  ThreadState* thread = own_thread_state();
  if (thread == nullptr || !thread->own.is_set_up || std::exchange(thread->own.capturing, true)) return;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const auto stack = capture_stack(*thread, cpu::Registers::of_caller(frame), false, thread->call_entries);
  buffer::RecordRing::Writer writer =
      connection.channel().buffer().ring().reserve(thread->tid, buffer::RecordKind::kOther, 2 + stack.size());
  writer.put({Tag::kLock, futex});
  writer.put({Tag::kTime, time});
  for (const ProfileEntry entry : stack) writer.put(entry);
  writer.publish();
  std::atomic_signal_fence(std::memory_order_seq_cst);
  thread->own.capturing = false;
}

}  // namespace gyre::agent
