#include "profiler/runtimes/python/interpreter.h"

#include <algorithm>

#include "profiler/runtimes/python/threading.h"

namespace gyre::runtimes::python {
namespace {

// Other threads change the lists of interpreters and threads while they are read.
constexpr size_t kMostStates = 1 << 14;
// Of one thread. Each costs a walk of its frames, and a list that is being changed may have a cycle.
constexpr size_t kMostTriedStates = 16;
// A thread's hint is the address of its state, or this once a search has found none.
constexpr uintptr_t kHasNoState = 1;

// The two fields of a GIL that tell who has it.
struct GilOwner {
  uintptr_t last_state;
  int32_t is_locked;  // negative before the GIL is made, and after it is destroyed

  uintptr_t state() const { return is_locked > 0 ? last_state : 0; }
};

}  // namespace

bool Interpreter::read_record(uintptr_t state, Memory& memory, ThreadRecord& record) const {
  const auto& at = layout_.thread;
  const size_t size = std::max(at.pthread, at.chunk + 8) + 8;
  // From 3.11 on, the main thread's state is a part of _PyRuntime.
  const bool is_static = places_.state.contains(state) && places_.state.contains(state + size);
  const char* fields = is_static ? memory.view_held(state, size) : memory.view(state, size);
  if (fields == nullptr) return false;
  record = {.next = field(fields, at.next),
            .pthread = field(fields, at.pthread),
            .tid = at.tid != 0 ? field(fields, at.tid) : 0,
            .head = field(fields, at.frame),
            .chunk = field(fields, at.chunk),
            .top = field(fields, at.chunk + 8)};
  return true;
}

// The state of the thread that is finalizing the runtime, or 0.
uintptr_t Interpreter::finalizer(Memory& memory) const {
  const char* word = memory.view_held(places_.state.start + layout_.runtime.finalizing, sizeof(uintptr_t));
  return word != nullptr ? field(word, 0) : 0;
}

bool Interpreter::has_subinterpreters(Memory& memory) const {
  uintptr_t interpreter = 0;
  return memory.read(places_.state.start + layout_.runtime.interpreters, interpreter) &&
         memory.read(interpreter + layout_.interpreter.next, interpreter) && interpreter != 0;
}

// Calls `visit(address, record)` from the newest state to the oldest, until it returns true. It visits none
// once the runtime is being finalized, which frees them all.
template <class Visit>
void Interpreter::for_each_state(Memory& memory, Visit visit) const {
  if (finalizer(memory) != 0) return;
  size_t steps = 0;
  uintptr_t interpreter = 0;
  memory.read(places_.state.start + layout_.runtime.interpreters, interpreter);
  for (uintptr_t state = 0; interpreter != 0 && ++steps < kMostStates;) {
    if (!memory.read(interpreter + layout_.interpreter.threads, state)) return;
    for (ThreadRecord record{}; state != 0 && ++steps < kMostStates && read_record(state, memory, record);
         state = record.next) {
      if (visit(state, record)) return;
    }
    if (!memory.read(interpreter + layout_.interpreter.next, interpreter)) return;
  }
}

// For a thread that is seen from outside. Old versions do not keep its tid, or keep the parent's after a
// fork. But a pthread_t is the address of a descriptor that lies just above the thread's stack. Only the
// first thread has none there, and its stack is above all others.
uintptr_t Interpreter::guess_pthread(const Thread& thread, Memory& memory) const {
  const uintptr_t sp = thread.native.empty() ? 0 : thread.native.back().sp;
  uintptr_t nearest = UINTPTR_MAX;
  uintptr_t oldest = 0;
  for_each_state(memory, [&](uintptr_t, const ThreadRecord& record) {
    const bool has_tid = record.tid == static_cast<uintptr_t>(thread.tid);
    if (has_tid || (record.pthread > sp && record.pthread < nearest)) nearest = record.pthread;
    oldest = record.pthread;
    return has_tid;
  });
  return nearest != UINTPTR_MAX ? nearest : oldest;
}

size_t Interpreter::count_loop_calls(std::span<const StackFrame> native) const {
  return std::ranges::count_if(native,
                               [&](const StackFrame& frame) { return places_.loop.contains(frame.address); });
}

Interpreter::Fit Interpreter::try_state(uintptr_t state, uintptr_t pthread, const Thread& thread,
                                        Memory& memory, FrameChain& chain) const {
  ThreadRecord record{};
  if (!read_record(state, memory, record)) return Fit::kNone;
  if (pthread != 0 ? record.pthread != pthread : record.tid != static_cast<uintptr_t>(thread.tid))
    return Fit::kNone;
  // The thread that finalizes the runtime frees the states of daemon threads, which may still be running
  // native code. It says so first, so what has been read above was valid if nothing is said yet.
  std::atomic_thread_fence(std::memory_order_acquire);
  if (const uintptr_t last = finalizer(memory); last != 0 && last != state) return Fit::kNone;
  if (!chain.follow(record)) return Fit::kNone;
  const size_t innermost = chain.frames().empty() ? thread.native.size() : chain.frames().front().native;
  return count_loop_calls(thread.native.first(innermost)) == 0 ? Fit::kWhole : Fit::kPartial;
}

// A thread has several states if it uses subinterpreters, and briefly while it starts another thread. So the
// one with the innermost frame is taken.
Interpreter::Fit Interpreter::search(const Thread& thread, Memory& memory, FrameChain& chain) const {
  const uintptr_t pthread = thread.pthread != 0 ? thread.pthread : guess_pthread(thread, memory);
  uintptr_t best = kHasNoState;
  size_t best_place = SIZE_MAX;
  bool is_broken = false;
  size_t tried = 0;
  for_each_state(memory, [&](uintptr_t state, const ThreadRecord& record) {
    if (record.pthread != pthread) return false;
    const Fit fit = try_state(state, pthread, thread, memory, chain);
    is_broken |= fit == Fit::kNone;
    const size_t place = chain.frames().empty() ? SIZE_MAX - 1 : chain.frames().front().native;
    if (fit != Fit::kNone && place < best_place) {
      best = state;
      best_place = place;
    }
    return (fit == Fit::kWhole && !chain.frames().empty()) || ++tried == kMostTriedStates;
  });
  if (is_broken && best_place >= SIZE_MAX - 1) return Fit::kNone;
  thread.hint = best;
  return best != kHasNoState ? try_state(best, pthread, thread, memory, chain) : Fit::kNone;
}

Walk Interpreter::walk(const Thread& thread, Memory& memory, Names& names, Workspace& room) {
  FrameChain chain(layout_, places_, caches_.frame_pages, thread, memory, room);
  Fit fit =
      thread.hint > kHasNoState ? try_state(thread.hint, thread.pthread, thread, memory, chain) : Fit::kNone;
  // With one interpreter, an unexplained call of the loop is just beginning or ending. So the lists, which
  // other threads change, are as a rule read once for each thread.
  const bool is_explained = fit == Fit::kPartial && !chain.frames().empty() && !has_subinterpreters(memory);
  if (fit != Fit::kWhole && !is_explained) {
    // A thread that has never run Python is not searched for in every sample.
    const bool runs_python = count_loop_calls(thread.native) > 0;
    if (runs_python || thread.hint != kHasNoState) fit = search(thread, memory, chain);
    if (fit == Fit::kNone) return {.is_lost = runs_python || thread.hint > kHasNoState};
  }

  const auto frames =
      CodeReader(layout_, caches_.code, memory, names, room).describe(chain.frames(), chain.doubtful());
  if (!frames) return {.is_lost = true};
  Walk walk{.frames = *frames, .is_cut = chain.is_cut(), .is_partial = fit == Fit::kPartial};
  if (thread.wants_name && !frames->empty())
    walk.thread_name = read_thread_name(layout_, memory, chain.outermost(), {room.text, Function::kMaxName});
  return walk;
}

// A GIL has two mutexes and two condition variables in it. A thread waits on the second pair when it has been
// made to give the GIL up, until another has taken it.
uintptr_t Interpreter::global_lock_at(uintptr_t futex, Memory& memory) const {
  const auto lock_if_inside = [&](uintptr_t gil) {
    return Range{gil, gil + layout_.gil.size}.contains(futex) ? gil + layout_.gil.owner : 0;
  };
  if (layout_.has_one_gil()) return lock_if_inside(places_.state.start + layout_.gil.place);
  uintptr_t interpreter = 0;
  memory.read(places_.state.start + layout_.runtime.interpreters, interpreter);
  for (size_t steps = 0; interpreter != 0 && steps < kMostStates; ++steps) {
    uintptr_t gil = 0;
    if (!memory.read(interpreter + layout_.gil.place, gil)) break;
    if (const uintptr_t lock = lock_if_inside(gil)) return lock;
    if (!memory.read(interpreter + layout_.interpreter.next, interpreter)) break;
  }
  return 0;
}

Wait Interpreter::explain_wait(const Sleeper& sleeper, Memory& memory, std::span<char> text) const {
  if (!sleeper.is_on_semaphore) {
    const uintptr_t lock = global_lock_at(sleeper.futex, memory);
    return lock != 0 ? Wait{Wait::kGlobalLock, lock} : Wait{};
  }
  ThreadRecord record{};
  if (sleeper.hint <= kHasNoState || !read_record(sleeper.hint, memory, record)) return {};
  uintptr_t frame = record.head;
  if (layout_.has_cframes() && !memory.read(record.head + layout_.cframe.frame, frame)) return {};
  return explain_semaphore(layout_, memory, sleeper, frame, text);
}

std::optional<LockOwner> Interpreter::owner_of(uintptr_t lock, Memory& memory) const {
  GilOwner owner{};
  if (!memory.read(lock, owner)) return std::nullopt;
  if (owner.state() == 0) return LockOwner{};
  ThreadRecord record{};
  if (!read_record(owner.state(), memory, record)) return std::nullopt;
  return LockOwner{record.pthread, static_cast<pid_t>(record.tid)};
}

bool Interpreter::is_owner(uintptr_t lock, uintptr_t hint, Memory& memory) const {
  GilOwner owner{};
  return hint > kHasNoState && places_.state.contains(lock) && memory.read(lock, owner) &&
         owner.state() == hint;
}

}  // namespace gyre::runtimes::python
