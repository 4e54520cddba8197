#pragma once

#include "profiler/collector/sources/waits/seen_wait.h"

namespace gyre::collector {

// Puts holds into the history. The stack of a holder that is running cannot be read from outside, so such a
// hold is kept here until the library in its process has sent one: see buffer::LockWatch.
class PendingHolds {
 public:
  explicit PendingHolds(History& history) : history_(history) {}

  // For a hold whose stack, in the current segment, is known or never will be.
  void add(const LiveThread& waiter, SeenWait& wait, int64_t time, const std::shared_ptr<ThreadInfo>& holder,
           uint32_t stack);
  // For a holder that is running. It gets the stack, nearest in time, in which that thread had the lock.
  void await_sample(const LiveThread& waiter, SeenWait& wait, int64_t time, LiveProcess& process,
                    const LiveThread& holder, uintptr_t owner_field);
  void note_holding_stack(const LockStack& stack);

  // For a lock with no owner, for which `waiter.last_wait` is. It gets the stack that wakes its futex next.
  void await_wake(LiveProcess& process, const LiveThread& waiter, int64_t time);
  static bool is_wake_awaited(const LiveProcess& process, const SeenWait& wait);

  // Takes in the stacks that the processes have sent.
  void poll(std::span<LiveProcess* const> processes, int64_t now);
  void take_stacks(LiveProcess& process);
  // Makes do with what is known.
  void flush(std::span<LiveProcess* const> processes, int64_t now);

 private:
  // A thread's or a process's serial, and an address in its memory.
  using Key = std::pair<uint64_t, uintptr_t>;
  struct Sighting {
    int64_t start;
    int64_t end;
    std::shared_ptr<ThreadInfo> holder;  // null if it is not known
    uint32_t stack;
  };
  struct Running {
    std::shared_ptr<ThreadInfo> waiter;
    WaitSubject lock;
    int64_t time;
    std::shared_ptr<ThreadInfo> holder;
  };
  struct Sleeper {
    std::shared_ptr<ThreadInfo> waiter;
    std::weak_ptr<SeenWait> wait;
    WaitSubject lock;
    int64_t since;
    int64_t seen_over = 0;
    int64_t own_wake = INT64_MAX;  // when the waiter has let go of the lock again
  };

  StoredHold& append(const std::shared_ptr<ThreadInfo>& waiter, const WaitSubject& lock,
                     const Sighting& seen);
  void note_wake(const LockStack& wake);
  void watch_owner(LiveProcess& process, uintptr_t owner_field, int64_t time);
  uint32_t nearest_sample(const ThreadInfo& thread, int64_t time) const;
  void settle_running(int64_t before);
  void forget_old(std::span<LiveProcess* const> processes, int64_t now);

  History& history_;
  // By the holder and the lock's owner field, which is 0 if its samples cannot tell.
  absl::flat_hash_map<Key, std::vector<Running>> running_;
  absl::flat_hash_map<Key, LockStack> last_holding_stacks_;
  // By the process and the owner field: when it was last of use.
  absl::flat_hash_map<Key, int64_t> watched_;
  // By the process and the futex.
  absl::flat_hash_map<Key, std::vector<Sleeper>> sleepers_;
};

}  // namespace gyre::collector
