#include "profiler/agent/arrival.h"

#include <dirent.h>
#include <fcntl.h>
#include <link.h>

#include <algorithm>
#include <charconv>
#include <climits>

#include "platform/elf/loaded_image.h"
#include "platform/signal_safe/clock.h"
#include "platform/unwind/libunwind.h"
#include "profiler/agent/api.h"
#include "profiler/agent/connection.h"
#include "profiler/agent/interposed/spawn.h"
#include "profiler/agent/next.h"
#include "profiler/agent/sandboxing.h"
#include "profiler/agent/signal_actions.h"
#include "profiler/agent/signal_masks.h"
#include "profiler/agent/signal_stacks.h"
#include "profiler/agent/startup.h"
#include "profiler/agent/thread_clocks.h"
#include "profiler/agent/threads.h"
#include "profiler/buffer/arrival.h"

namespace gyre::agent {
namespace {

using buffer::Arrival;
using buffer::ArrivingThread;

constexpr SignalMask kClockBit = signal_bit(kClockSignal);

std::atomic<bool> has_adopted;
RebindingProgress wrapping;

dl_find_object own_object() {
  dl_find_object self{};
  _dl_find_object(reinterpret_cast<void*>(&own_object), &self);
  return self;
}

// Those of the allocator cost time, and come into force only with a recording that wants them.
bool is_always_wrapped(std::string_view name) {
  return !name.starts_with("gyre_") && !name.starts_with("_Z") && name.find("alloc") == name.npos &&
         name.find("free") == name.npos && name.find("memalign") == name.npos;
}

std::span<const Rebinding> wrappers() {
  static Rebinding all[128];
  static size_t count = 0;
  if (count == 0) {
    const LoadedImage self(sys::to_word(own_object().dlfo_map_start));
    for (const Rebinding& variant : spawn_variant_rebindings()) all[count++] = variant;
    for (const Elf64_Sym& symbol : self.symbols()) {
      const char* name = self.name(symbol);
      const bool is_default_version = sys::to_word(self.find(name)) == self.bias() + symbol.st_value;
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && is_default_version && is_always_wrapped(name) &&
          count < std::size(all)) {
        all[count++] = {name, find_next_definition(name), self.find(name)};
      }
    }
  }
  return {all, count};
}

// The calling thread is kept from its work meanwhile.
Arrival::Result put_some_wrappers_in_force() {
  const int64_t end = clock::thread_cpu_time() + 3 * clock::kMillisecond;
  return !is_behind_libc() || rebind_until(end, wrappers(), wrapping) ? Arrival::kJoined
                                                                      : Arrival::kJoinedInPart;
}

// Such a thread has a state, and has yet to put its id in it.
bool is_any_thread_starting() {
  for (const ThreadState* thread = first_thread_state(); thread != nullptr; thread = thread->next) {
    if (thread->tid == ThreadState::kReserved) return true;
  }
  return false;
}

void adopt_if_unknown(pid_t tid) {
  has_adopted = true;
  if (!is_any_thread_starting() && find_thread_state(tid) == nullptr) adopt_thread(tid);
}

// Each costs a mapping and a timer, and the calling thread is kept from its work meanwhile.
void adopt_some(std::span<ArrivingThread> threads) {
  has_adopted = true;
  if (is_any_thread_starting()) return;
  const int64_t end = clock::now() + clock::kMillisecond;
  for (ArrivingThread& thread : threads) {
    if (thread.status != ArrivingThread::kToAdopt) continue;
    adopt_thread(thread.own_id);
    thread.status = ArrivingThread::kDone;
    if (clock::now() > end) return;
  }
}

// A clock's signal would stay pending there, where the program could read it from a signalfd.
bool really_blocks_clock_signal(int directory, const char* thread_name) {
  constexpr std::string_view kKey = "\nSigBlk:\t";
  const sys::Descriptor thread(sys::call(SYS_openat, directory, thread_name, O_PATH | O_CLOEXEC));
  const sys::Descriptor file(sys::call(SYS_openat, thread.get(), "status", O_RDONLY | O_CLOEXEC));
  char status[4096];
  const long size = std::max(sys::call(SYS_read, file.get(), status, sizeof status), 0L);
  const size_t key = std::string_view(status, size).find(kKey);
  SignalMask mask = 0;
  if (key != std::string_view::npos) std::from_chars(status + key + kKey.size(), status + size, mask, 16);
  // With signal 32, it is glibc that blocks all for a moment, as in a thread that has not begun yet.
  return (mask & kClockBit) != 0 && (mask & signal_bit(32)) == 0;
}

void adopt_listed_threads() {
  const sys::Descriptor directory(sys::call(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_CLOEXEC));
  alignas(dirent64) char entries[2048];
  for (long size = 0; (size = sys::call(SYS_getdents64, directory.get(), entries, sizeof entries)) > 0;) {
    for (long offset = 0; offset < size;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(entries + offset);
      offset += entry.d_reclen;
      pid_t tid = 0;
      std::from_chars(entry.d_name, entry.d_name + std::strlen(entry.d_name), tid);
      if (tid > 0 && find_thread_state(tid) == nullptr &&
          !really_blocks_clock_signal(directory.get(), entry.d_name)) {
        adopt_if_unknown(tid);
      }
    }
  }
}

// As the first clock signal would, and with no more than a handler may do. `sp` is on the program's stack.
void settle_here(ThreadState& thread, uintptr_t sp) {
  if (thread.own.settled) return;
  ucontext_t context{};
  settle_thread(thread, &context);
  // The kernel cannot tell that a borrowed thread is in a handler on the program's signal stack.
  stack_t current{};
  sys::call(SYS_sigaltstack, nullptr, &current);
  if (!is_on_stack(current, sp)) install_signal_stack(thread, nullptr);
}

// The thread may be going back into a system call, which a clock signal would make fail.
void prepare_return(ThreadState& thread, SignalMask& mask, bool has_joined) {
  pause_timer(thread);
  const bool programs_signal_waits = drop_pending_clock_signals(thread);
  if (!has_joined) return;
  settle_here(thread, sys::to_word(&mask));
  if ((mask & signal_bit(32)) == 0) {
    // It may be in a call such as sigsuspend that began unwrapped, and opens the signal without gyre's
    // knowing.
    if ((mask & kClockBit) != 0 && !thread.own.mask.blocks_clock_signal && program_handles(kClockSignal)) {
      thread.own.mask.holds_programs_signal = true;
      return;
    }
    if ((mask & kClockBit) != 0 && programs_signal_waits) thread.own.mask.holds_programs_signal = true;
    const SignalMask opened = take_over_mask(thread, mask);
    if (thread.own.mask.holds_programs_signal) return;
    mask = opened;
  }
  resume_timer(thread, clock::kMillisecond);
}

// Debuggers and the collector know a module by this name, and that of a copy is of no use to them.
void rename_library(const char* name) {
  static char kept[PATH_MAX];
  std::copy_n(name, strnlen(name, sizeof kept - 1), kept);
  own_object().dlfo_link_map->l_name = kept;
}

template <class T>
std::span<T> array_at(uint64_t address, uint64_t count) {
  return {reinterpret_cast<T*>(address), count};
}

void take_in(const Arrival& arrival) {
  if (arrival.library_name != 0) rename_library(reinterpret_cast<const char*>(arrival.library_name));
  // Once the library is there, it sees new filters for itself.
  if (!sandbox::active) {
    for (const sock_fprog& filter : array_at<const sock_fprog>(arrival.filters, arrival.filter_count))
      SandboxEntry{&filter};
  }
  if (arrival.libunwind_path != 0)
    LibunwindFrame::load(reinterpret_cast<const char*>(arrival.libunwind_path));
}

void arm_other_threads(const ThreadState* own, std::span<ArrivingThread> threads) {
  for (ThreadState* thread = first_thread_state(); thread != nullptr; thread = thread->next) {
    const pid_t tid = thread->tid;
    const auto listed = std::ranges::lower_bound(threads, tid, {}, &ArrivingThread::own_id);
    if (listed != threads.end() && listed->own_id == tid) {
      listed->status = thread == own ? ArrivingThread::kDone : ArrivingThread::kToAdopt;
    } else if (tid > 0 && !reclaim_if_ended(*thread)) {
      rearm_thread(*thread);
    }
  }
  adopt_some(threads);
}

// With its timer off: one of the program's SIGURGs would merge with a clock signal that is pending.
ThreadState* adopt_self() {
  ThreadState* own = adopt_thread(sys::thread_id()) ? own_thread_state() : nullptr;
  if (own != nullptr) pause_timer(*own);
  return own;
}

}  // namespace

bool is_being_attached() { return change_signal_mask(SIG_BLOCK, 0) == buffer::kBorrowedMask; }

void catch_up() {
  if (!is_behind_libc()) return;
  adopt_listed_threads();
  rebind(wrappers());
  adopt_listed_threads();
}

ThreadState* settle_if_adopted() {
  if (!has_adopted.load(std::memory_order_relaxed)) return nullptr;
  const ScopedSignalBlock block;
  if (ThreadState* thread = find_thread_state(sys::thread_id())) settle_here(*thread, sys::to_word(&block));
  return this_thread;
}

GYRE_EXPORT Arrival::Result gyre_arrive(const Arrival* arrival, SignalMask* mask) {
  if (arrival->invitation.version != buffer::Invitation::kVersion) return Arrival::kOtherVersion;
  take_in(*arrival);
  // With a state in place, joining leaves this thread's mask alone, which is not the program's now.
  ThreadState* own = adopt_self();
  const bool has_joined = own != nullptr && join(arrival->invitation);
  Arrival::Result result = Arrival::kCannotConnect;
  if (has_joined) {
    pause_timer(*own);
    bind_api();
    arm_other_threads(own, array_at<ArrivingThread>(arrival->threads, arrival->thread_count));
    wrapping = {};
    result = put_some_wrappers_in_force();
  }
  if (own != nullptr) prepare_return(*own, *mask, has_joined);
  return result;
}

GYRE_EXPORT Arrival::Result gyre_catch_up(SignalMask* mask) {
  ThreadState* own = own_thread_state();
  const Arrival::Result result = put_some_wrappers_in_force();
  if (own != nullptr && own->own.timer >= 0) prepare_return(*own, *mask, true);
  return result;
}

GYRE_EXPORT int gyre_settle(SignalMask* mask, ArrivingThread* threads, size_t count) {
  // One that a wrapper has made sets itself up.
  ThreadState* own = own_thread_state();
  if (own == nullptr ? is_any_thread_starting() : own->own.timer < 0) return EAGAIN;
  if (own == nullptr) own = adopt_self();
  adopt_some({threads, count});
  if (own != nullptr) prepare_return(*own, *mask, true);
  return 0;
}

}  // namespace gyre::agent
