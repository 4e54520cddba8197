#include "profiler/heap/native/process_image.h"

#include <sys/syscall.h>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"

namespace gyre::heap {
namespace {

using stacks::RemoteUnwinder;

constexpr int64_t kLongestWaitForMalloc = 400 * clock::kMillisecond;
// A lock may be held for long by a thread that changes nothing, as in fork.
constexpr int kMostWaitsForLocks = 16;

// A thread through which the process's memory can be read. The first may have ended before the others.
pid_t reachable_thread(pid_t pid) {
  int error = ESRCH;
  for (const pid_t tid : proc::threads(pid)) {
    char byte = 0;
    proc::read_memory(tid, 0, {&byte, 1});
    if (errno == EFAULT) return tid;
    if (errno != ESRCH) error = errno;
  }
  fail_to_trace(pid, pid, error);
}

// After these, malloc has yet to note what it got. It accounts for a munmap beforehand.
bool changes_mappings(int64_t call) {
  return call == SYS_mmap || call == SYS_mremap || call == SYS_brk || call == SYS_mprotect;
}

ThreadState state_of(pid_t pid, pid_t tid, const PausedThread& thread, RemoteUnwinder& unwinder) {
  ThreadState state;
  state.tid = tid;
  state.name = proc::read(pid, tid, "comm").value_or("?\n");
  state.name.pop_back();
  state.lowest_live = thread.sp();
  const BlockedCall& call = thread.asleep_in;
  auto start = cpu::Registers::of_system_call(call.pc, call.sp, call.arguments);
  if (thread.stopped) {
    const TracedRegisters& registers = thread.stopped->registers();
    start = cpu::Registers::of_frame(registers.pc(), registers.sp(), registers.frame_pointer(), true);
    state.thread_pointer = registers.thread_descriptor();
    state.registers = registers.general();
    // In a system call, the vector registers and the red zone hold only leftovers.
    if (registers.system_call() < 0) {
      const auto vectors = thread.stopped->vector_registers();
      state.registers.insert(state.registers.end(), vectors.begin(), vectors.end());
      state.lowest_live -= cpu::kRedZone;
    }
  } else {
    state.registers.assign(call.arguments.begin(), call.arguments.end());
  }
  state.frames_complete = unwinder.walk(tid, start, state.frames);
  return state;
}

}  // namespace

ProcessImage::ProcessImage(pid_t pid)
    : mappings(proc::mappings(pid)),
      modules(reachable_thread(pid), mappings),
      allocator(glibc::find_allocator(reachable_thread(pid), mappings, modules)),
      pid_(pid) {}

// A thread's own cache, and all of malloc while there is one thread, change without a lock. So the threads
// that are caught in malloc's code go on, a little at a time, while the others stay where they are.
bool ProcessImage::leave_malloc(ProcessPause& pause) const {
  if (!allocator) return true;
  const auto in_malloc = [&](const TracedThread& thread) {
    const TracedRegisters& registers = thread.registers();
    return allocator->code.contains(registers.pc()) || changes_mappings(registers.system_call());
  };
  const auto is_awake = [](const TracedThread& thread) { return thread.registers().system_call() < 0; };
  const auto deadline = clock::now() + kLongestWaitForMalloc;
  for (int lock_waits = 0; clock::now() < deadline;) {
    if (pause.advance(in_malloc)) continue;
    if (!glibc::is_any_arena_locked(pause.threads().begin()->first, allocator->main_arena)) return true;
    if (++lock_waits > kMostWaitsForLocks || !pause.advance(is_awake)) return true;
  }
  return false;
}

void ProcessImage::copy(const ProcessPause& pause, RemoteUnwinder& unwinder) {
  const pid_t reader = pause.threads().begin()->first;
  mappings = proc::mappings(pid_);
  if (!modules.match(mappings)) {
    modules = Modules(reader, mappings);
    allocator = glibc::find_allocator(reader, mappings, modules);
  }
  memory.take(reader, mappings);
  threads.clear();
  unwinder.use_mappings(mappings);
  for (const auto& [tid, thread] : pause.threads()) threads.push_back(state_of(pid_, tid, thread, unwinder));
}

bool ProcessImage::take(StopEffect tolerated, const RecordSource& record_source, bool insist) {
  memory.prepare(reachable_thread(pid_), proc::mappings(pid_));
  RemoteUnwinder unwinder(pid_);
  unwinder.prepare();
  const auto start = clock::now();
  ProcessPause pause(pid_, tolerated);
  const bool taken = leave_malloc(pause) || insist;
  if (taken) {
    copy(pause, unwinder);
    if (record_source) record = record_source();
    undisturbed = pause.undisturbed();
    reachable_thread(pid_);  // or it was killed, and the copy has holes
  }
  pause_seconds = static_cast<double>(clock::now() - start) / clock::kSecond;
  return taken;
}

}  // namespace gyre::heap
