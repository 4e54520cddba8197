#include "profiler/collector/sources/waits/futex_wait.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "platform/cpu/thread_layout.h"

namespace gyre::collector {
namespace {

using Role = LibcFunctions::Role;

// The value of a contended lock, in glibc and in most that follow it.
constexpr uint32_t kContended = 2;

// The bits of a mutex's `__kind`, from glibc's pthreadP.h.
constexpr int kMutexType = 3;
constexpr int kRobust = 16;
constexpr int kInheritsPriority = 32;
constexpr int kHasPriorityCeiling = 64;
constexpr int kProcessShared = 128;
constexpr int kElision = 256 | 512;
constexpr uint32_t kPriorityCeilingBits = 0xfff80000;

// The bits of a read-write lock's `__readers`, above which it counts the readers.
constexpr uint32_t kWritePhase = 1;
constexpr uint32_t kWriteLocked = 2;
constexpr uint32_t kOneReader = 8;
// What its waiters expect of their futex while a writer has it.
constexpr uint32_t kHeldByWriter = 3;

struct FutexCall {
  explicit FutexCall(const BlockedCall& call)
      : address(call.arguments[0]),
        command(static_cast<int>(call.arguments[1]) & FUTEX_CMD_MASK),
        is_private((call.arguments[1] & FUTEX_PRIVATE_FLAG) != 0),
        expected(static_cast<uint32_t>(call.arguments[2])),
        has_timeout(call.arguments[3] != 0) {}

  bool waits() const { return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET; }
  bool locks_with_inheritance() const { return command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2; }

  uintptr_t address;
  int command;
  bool is_private;
  uint32_t expected;
  bool has_timeout;
};

// The kind of mutex that glibc would wait for with this call, without the bits that make no difference to it.
std::optional<int> protocol_of(const FutexCall& call) {
  if ((call.expected & ~kPriorityCeilingBits) == kContended && call.expected != (FUTEX_WAITERS | kContended))
    return call.expected == kContended ? 0 : kHasPriorityCeiling;
  return (call.expected & FUTEX_WAITERS) != 0 && !call.is_private ? std::optional(kRobust) : std::nullopt;
}

pid_t owner_of_mutex(pid_t tid, const FutexCall& call, int protocol) {
  const auto mutex = proc::read_value<pthread_mutex_t>(tid, call.address);
  const auto& fields = mutex.__data;
  const bool is_shared = protocol != kRobust && !call.is_private;
  const int ignored = kMutexType | kElision | (protocol == kRobust ? kProcessShared : 0) |
                      (protocol == kHasPriorityCeiling ? static_cast<int>(kPriorityCeilingBits) : 0);
  if ((fields.__kind & ~ignored) != (protocol | (is_shared ? kProcessShared : 0))) return kUnknownOwner;
  const auto word = static_cast<uint32_t>(fields.__lock);
  if (protocol == kRobust) return static_cast<pid_t>(word & FUTEX_TID_MASK);
  const uint32_t state = protocol == kHasPriorityCeiling ? word & ~kPriorityCeilingBits : word;
  if (state > kContended || fields.__owner < 0 || fields.__list.__next != nullptr) return kUnknownOwner;
  // The fields are written one by one just after the lock is taken, and before it is released.
  return state == 0 || fields.__nusers == 0 ? kNoOwner : fields.__owner;
}

std::optional<FutexWait> as_mutex(pid_t tid, const FutexCall& call) {
  const auto protocol = protocol_of(call);
  if (!protocol || call.address % alignof(pthread_mutex_t) != 0) return std::nullopt;
  const ReadOwner read_owner = [=] { return owner_of_mutex(tid, call, *protocol); };
  if (read_owner() == kUnknownOwner) return std::nullopt;
  return FutexWait{
      FutexWait::kLock, call.address,
      Blocker{call.address, read_owner, call.address + offsetof(pthread_mutex_t, __data.__owner)}};
}

// The kernel itself requires that the word of such a lock is its owner's id.
FutexWait as_inheriting_lock(pid_t tid, const FutexCall& call) {
  const auto mutex = proc::read_value<pthread_mutex_t>(tid, call.address);
  const bool is_glibcs = (mutex.__data.__kind & kInheritsPriority) != 0 &&
                         mutex.__data.__owner == (mutex.__data.__lock & FUTEX_TID_MASK);
  const auto read_owner = [=] { return proc::read_value<pid_t>(tid, call.address) & FUTEX_TID_MASK; };
  return {FutexWait::kLock, call.address,
          Blocker{call.address, read_owner,
                  is_glibcs ? call.address + offsetof(pthread_mutex_t, __data.__owner) : 0}};
}

// A thread sleeps on one of three words of the lock. `__readers` is the only one with values above 3.
FutexWait as_read_write_lock(pid_t tid, const FutexCall& call) {
  const size_t offset = call.address % alignof(pthread_rwlock_t) != 0
                            ? offsetof(pthread_rwlock_t, __data.__writers_futex)
                        : call.expected <= 3 ? offsetof(pthread_rwlock_t, __data.__wrphase_futex)
                                             : offsetof(pthread_rwlock_t, __data.__readers);
  const uintptr_t start = call.address - offset;
  const auto read_owner = [=] {
    const auto lock = proc::read_value<pthread_rwlock_t>(tid, start);
    if (lock.__data.__flags > PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP ||
        lock.__data.__shared != (call.is_private ? 0 : 1)) {
      return kUnknownOwner;
    }
    const uint32_t state = lock.__data.__readers;
    if ((state & kWritePhase) == 0) return state >= kOneReader ? kUnknownOwner : kNoOwner;
    return (state & kWriteLocked) != 0 ? std::max(lock.__data.__cur_writer, kNoOwner) : kNoOwner;
  };
  return {FutexWait::kLock, start,
          Blocker{call.address, read_owner, start + offsetof(pthread_rwlock_t, __data.__cur_writer)}};
}

// A FILE's lock is followed by a count and the address of its owner's descriptor. glibc's other internal
// locks have no owner, and no such address after them.
FutexWait as_internal_lock(pid_t tid, const FutexCall& call, std::optional<uint32_t> tid_offset) {
  struct FileLock {
    uint32_t word, count;
    uintptr_t owner;
  };
  const auto read_owner = [=] {
    const auto lock = proc::read_value<FileLock>(tid, call.address);
    if (!tid_offset) return kUnknownOwner;
    if (lock.word == 0 || lock.owner == 0) return kNoOwner;
    if (!cpu::is_thread_descriptor(proc::WordReader{tid}, lock.owner)) return kUnknownOwner;
    return proc::read_value<pid_t>(tid, lock.owner + *tid_offset);
  };
  return {FutexWait::kLock, call.address, Blocker{call.address, read_owner}};
}

// The kernel clears the id in a thread's descriptor at its exit, and wakes that word as a shared futex.
std::optional<FutexWait> as_join(const FutexCall& call) {
  const auto joined = static_cast<pid_t>(call.expected);
  if (call.command != FUTEX_WAIT_BITSET || call.is_private || joined <= 0) return std::nullopt;
  return FutexWait{
      FutexWait::kJoin, call.address,
      Blocker{.futex = call.address, .read_owner = [=] { return joined; }, .is_surely_lock = false}};
}

FutexWait in_glibc(pid_t tid, const FutexCall& call, Role role, const LibcFunctions& functions) {
  if (role == Role::kReadWriteLock) return as_read_write_lock(tid, call);
  if (role == Role::kInternalLock) return as_internal_lock(tid, call, functions.tid_offset());
  if (role == Role::kBarrier) return {FutexWait::kBarrier, call.address};
  // After its own wait, which uses a bit set, a condition variable locks the mutex again.
  if (role == Role::kCondition && call.command == FUTEX_WAIT_BITSET) {
    // It sleeps on the word of one of two groups of waiters, and is named as one thing.
    return {FutexWait::kCondition, call.address - call.address % alignof(pthread_cond_t)};
  }
  // The functions for timed, robust and priority mutexes, for joins and for semaphores are reached by tail
  // calls, and have no exported name.
  if (role != Role::kOther || call.has_timeout || call.expected != kContended) {
    if (const auto mutex = as_mutex(tid, call)) return *mutex;
  }
  if (role == Role::kOther) {
    // The stack can lack the lock's function, where the return address of the one that waits is in a
    // register.
    if (call.command == FUTEX_WAIT_BITSET && call.expected == kHeldByWriter) {
      if (FutexWait lock = as_read_write_lock(tid, call); lock.blocker && lock.blocker->read_owner() > 0)
        return lock;
    }
    if (const auto join = as_join(call)) return *join;
    if (call.command == FUTEX_WAIT_BITSET && call.expected == 0) return {FutexWait::kSemaphore, call.address};
  }
  return {FutexWait::kLock, call.address};
}

FutexWait classify(pid_t tid, const FutexCall& call, Role role, const LibcFunctions* functions) {
  if (call.locks_with_inheritance()) return as_inheriting_lock(tid, call);
  if (!call.waits() || functions == nullptr) return {FutexWait::kBare, call.address};
  if (role == Role::kSystemCall) {
    return {FutexWait::kBare, call.address,
            Blocker{.futex = call.address, .is_surely_lock = call.expected == kContended}};
  }
  return functions->has_glibc() ? in_glibc(tid, call, role, *functions)
                                : FutexWait{FutexWait::kBare, call.address};
}

// The runtime knows the owner's pthread_t. glibc's descriptor at that address has the thread's present id.
FutexWait as_global_lock(pid_t tid, const ProcessRuntimes::Wait& lock, std::optional<uint32_t> tid_offset) {
  const auto read_owner = [=] {
    const std::optional<runtimes::LockOwner> owner = lock.read_owner(tid);
    if (!owner) return kUnknownOwner;
    if (owner->pthread == 0) return kNoOwner;
    const pid_t id = tid_offset ? proc::read_value<pid_t>(tid, owner->pthread + *tid_offset) : owner->tid;
    return id > 0 ? id : kUnknownOwner;
  };
  return {FutexWait::kGlobalLock, lock.object,
          Blocker{lock.object, read_owner, lock.is_in_module ? lock.object : 0}};
}

FutexWait as_wait_of_runtime(pid_t tid, const FutexCall& call, const ProcessRuntimes::Wait& wait,
                             std::optional<uint32_t> tid_offset) {
  if (wait.kind == runtimes::Wait::kGlobalLock) return as_global_lock(tid, wait, tid_offset);
  if (wait.kind == runtimes::Wait::kLock)
    return {FutexWait::kScriptLock, wait.object, Blocker{.futex = call.address}};
  if (wait.kind == runtimes::Wait::kCondition) return {FutexWait::kCondition, wait.object};
  return {.kind = FutexWait::kScriptJoin, .object = wait.object, .joined_thread = wait.joined_thread};
}

// The role of the innermost frame that has one, among those of the innermost frame's module.
Role role_in(const WalkedStack& stack, const PlacedModule& module, const LibcFunctions& functions) {
  for (const StackFrame& frame : stack.frames) {
    if (frame.module != stack.frames.front().module) break;
    if (const Role role = functions.role_at(frame.address - module.start); role != Role::kOther) return role;
  }
  return Role::kOther;
}

}  // namespace

const LibcFunctions& FutexInspector::functions_of(const std::shared_ptr<Module>& module) {
  if (const auto known = functions_.find(module); known != functions_.end()) return known->second;
  std::erase_if(functions_, [](const auto& entry) { return entry.first.expired(); });
  return functions_.try_emplace(module, *module).first->second;
}

std::optional<FutexWait> FutexInspector::inspect(LiveProcess& process, const LiveThread& thread,
                                                 const SeenWait& wait) {
  // A timed wait that was stopped, as by an attach, goes on as this call with its arguments still in place.
  const bool is_restarted = wait.call.number == SYS_restart_syscall;
  if ((wait.call.number != SYS_futex && !is_restarted) || wait.stack.frames.empty()) return std::nullopt;
  const FutexCall call(wait.call);
  const pid_t tid = thread.info->tid;
  const PlacedModule* module = process.code.module(wait.stack.frames.front().module);
  const LibcFunctions* functions = module == nullptr ? nullptr : &functions_of(module->module);
  const Role role = functions == nullptr ? Role::kOther : role_in(wait.stack, *module, *functions);
  if (is_restarted && (role == Role::kOther || !call.waits())) return std::nullopt;

  FutexWait found = classify(tid, call, role, functions);
  const runtimes::Sleeper sleeper{call.address, found.kind == FutexWait::kSemaphore && call.is_private,
                                  wait.call.sp, thread.runtime_hint};
  if (const auto known = process.runtimes.explain_wait(tid, sleeper))
    return as_wait_of_runtime(tid, call, *known, functions ? functions->tid_offset() : std::nullopt);
  found.has_value_of_lock = call.expected == kContended;
  if (!found.blocker) return found;
  found.blocker->can_time_out = call.has_timeout;
  if (!call.is_private && found.kind != FutexWait::kJoin)
    found.blocker->shared = shared_address_of(process, call.address);
  return found;
}

}  // namespace gyre::collector
