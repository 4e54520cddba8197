#include "profiler/agent/startup/late_loading.h"

#include <dirent.h>
#include <fcntl.h>

#include <charconv>

#include "profiler/agent/linking/module_walk.h"
#include "profiler/agent/linking/wrapped_functions.h"
#include "profiler/agent/processes/spawn.h"
#include "profiler/agent/threads/signal_stacks.h"
#include "profiler/agent/threads/thread_clocks.h"
#include "profiler/agent/threads/threads.h"

namespace gyre::agent {
namespace {

// Whether the thread has the clock signal blocked in the kernel. Such a thread gets no timer: its signal
// would stay pending, and the program could read it from a signalfd.
bool really_blocks_clock_signal(int directory, const char* thread_name) {
  constexpr std::string_view kKey = "\nSigBlk:\t";
  const sys::Descriptor thread(sys::call(SYS_openat, directory, thread_name, O_PATH | O_CLOEXEC));
  const sys::Descriptor file(sys::call(SYS_openat, thread.get(), "status", O_RDONLY | O_CLOEXEC));
  char status[4096];
  const long size = std::max(sys::call(SYS_read, file.get(), status, sizeof status), 0L);
  const size_t key = std::string_view(status, size).find(kKey);
  SignalMask mask = 0;
  if (key != std::string_view::npos) std::from_chars(status + key + kKey.size(), status + size, mask, 16);
  // Only glibc can block signal 32. It blocks all signals briefly, as in a thread that is starting, so that
  // mask does not count.
  return (mask & signal_bit(kClockSignal)) != 0 && (mask & signal_bit(32)) == 0;
}

void register_listed_threads() {
  const sys::Descriptor directory(sys::call(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_CLOEXEC));
  alignas(dirent64) char entries[2048];
  for (long size = 0; (size = sys::call(SYS_getdents64, directory.get(), entries, sizeof entries)) > 0;) {
    for (long offset = 0; offset < size;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(entries + offset);
      offset += entry.d_reclen;
      pid_t tid = 0;
      std::from_chars(entry.d_name, entry.d_name + std::strlen(entry.d_name), tid);
      if (tid <= 0 || find_thread_state(tid) != nullptr) continue;
      if (really_blocks_clock_signal(directory.get(), entry.d_name)) continue;
      has_registered_threads = true;
      if (!is_any_thread_starting() && find_thread_state(tid) == nullptr) register_thread(tid);
    }
  }
}

}  // namespace

std::span<const Rebinding> wrappers() {
  static Rebinding all[kSpawnVariantCount + std::size(kWrappedFunctions)];
  if (all[0].name != nullptr) return all;
  const LoadedImage self(own_module().start);
  Rebinding* next = std::ranges::copy(spawn_variant_rebindings(), all).out;
  for (const char* name : kWrappedFunctions) *next++ = {name, find_next_definition(name), self.find(name)};
  return all;
}

bool is_any_thread_starting() {
  for (const ThreadState* thread = first_thread_state(); thread != nullptr; thread = thread->next) {
    if (thread->tid == ThreadState::kReserved) return true;
  }
  return false;
}

void set_up_outside_handler(ThreadState& thread, uintptr_t sp) {
  if (thread.own.is_set_up) return;
  ucontext_t context{};
  set_up_own_thread(thread, &context);
  // If the program was in a handler on its own signal stack, that stack must stay. The kernel would not
  // refuse the change, since a borrowed thread runs on another stack, so `sp` is checked here.
  stack_t current{};
  sys::call(SYS_sigaltstack, nullptr, &current);
  if (!is_on_stack(current, sp)) install_signal_stack(thread, nullptr);
}

void instrument_running_process() {
  if (!is_behind_libc()) return;
  register_listed_threads();
  // The threads are listed twice, to catch those that were created before pthread_create was rebound.
  rebind(wrappers());
  register_listed_threads();
}

void set_up_if_registered() {
  if (!has_registered_threads.load(std::memory_order_relaxed)) return;
  const ScopedSignalBlock block;
  if (ThreadState* thread = find_thread_state(sys::thread_id()))
    set_up_outside_handler(*thread, sys::to_word(&block));
}

}  // namespace gyre::agent
