#include "profiler/heap/native/live_image.h"

#include <sys/syscall.h>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "profiler/heap/native/left_record.h"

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
  std::string name = proc::read(pid, tid, "comm").value_or("?\n");
  name.pop_back();
  const BlockedCall& call = thread.asleep_in;
  ThreadState state{tid, name, thread.sp(), 0, {call.arguments.begin(), call.arguments.end()}, {}, {}};
  auto start = cpu::Registers::of_system_call(call.pc, call.sp, call.arguments);
  if (thread.stopped) {
    const TracedRegisters& registers = thread.stopped->registers();
    state = ThreadState::of_stopped(
        tid, name, registers,
        registers.system_call() < 0 ? thread.stopped->vector_registers() : std::vector<uint64_t>());
    start = registers.for_unwinding();
  }
  state.frames_complete = unwinder.walk(tid, start, state.frames, &state.frame_registers);
  return state;
}

}  // namespace

LiveImage::LiveImage(pid_t pid) : pid_(pid) {
  name = fmt::format("process {}", pid);
  mappings = proc::mappings(pid);
  read_modules(reachable_thread(pid));
}

void LiveImage::read_modules(pid_t reader) {
  modules = Modules(reader, mappings);
  allocator = glibc::find_allocator(reader, mappings, modules);
  other_malloc = find_other_malloc(modules, allocator);
}

// A thread's own cache, and all of malloc while there is one thread, change without a lock. So the threads
// that are caught in malloc's code go on, a little at a time, while the others stay where they are.
bool LiveImage::leave_malloc(ProcessPause& pause) const {
  std::vector<AddressRange> code = other_malloc.code;
  if (allocator) code.push_back(allocator->code);
  if (code.empty()) return true;
  const auto in_malloc = [&](const TracedThread& thread) {
    const TracedRegisters& registers = thread.registers();
    return std::ranges::any_of(code, [&](AddressRange each) { return each.contains(registers.pc()); }) ||
           changes_mappings(registers.system_call());
  };
  const auto is_awake = [](const TracedThread& thread) { return thread.registers().system_call() < 0; };
  const auto deadline = clock::now() + kLongestWaitForMalloc;
  for (int lock_waits = 0; clock::now() < deadline;) {
    if (pause.advance(in_malloc)) continue;
    if (!allocator || !glibc::is_any_arena_locked(pause.threads().begin()->first, allocator->main_arena))
      return true;
    if (++lock_waits > kMostWaitsForLocks || !pause.advance(is_awake)) return true;
  }
  return false;
}

void LiveImage::copy(const ProcessPause& pause, RemoteUnwinder& unwinder) {
  const pid_t reader = pause.threads().begin()->first;
  mappings = proc::mappings(pid_);
  if (!modules.match(mappings)) read_modules(reader);
  memory.take(reader, mappings);
  threads.clear();
  unwinder.use_mappings(mappings);
  for (const auto& [tid, thread] : pause.threads()) threads.push_back(state_of(pid_, tid, thread, unwinder));
}

void LiveImage::read_record(pid_t reader, const RecordSource& source) try {
  warnings.clear();
  record = source();
} catch (const Error& error) {
  record = read_left_record(reader, mappings, modules);
  if (!record) warnings.push_back(fmt::format("the record of allocations is not used: {}", error.what()));
}

bool LiveImage::take(StopEffect tolerated, const RecordSource& record_source, bool insist) {
  memory.prepare(reachable_thread(pid_), proc::mappings(pid_));
  RemoteUnwinder unwinder(pid_);
  unwinder.prepare();
  const auto start = clock::now();
  ProcessPause pause(pid_, tolerated);
  const bool taken = leave_malloc(pause) || insist;
  if (taken) {
    copy(pause, unwinder);
    if (record_source) read_record(pause.threads().begin()->first, record_source);
    undisturbed = pause.undisturbed();
    reachable_thread(pid_);  // or it was killed, and the copy has holes
  }
  pause_seconds = static_cast<double>(clock::now() - start) / clock::kSecond;
  return taken;
}

}  // namespace gyre::heap
