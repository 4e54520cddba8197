#pragma once

#include "profiler/collector/sources/waits/pending_holds.h"

namespace gyre::collector {

// Samples who holds the locks that threads are waiting for, in all the processes of a recording. At each poll
// it reads a lock's owner, and gives each waiter a hold with that thread's stack. It also notices deadlocks.
class LockHolders {
 public:
  explicit LockHolders(SourceContext& context) : context_(context), pending_(context.history) {}

  // Call these after the sources have been polled or flushed.
  void poll(int64_t now) { look_at_waiters(now, false); }
  void flush(int64_t now);
  // Call it after the last drain of a process.
  void end_process(LiveProcess& process) { pending_.take_stacks(process); }

 private:
  struct Waiter {
    LiveProcess* process;
    LiveThread* thread;
    SeenWait* wait;
  };
  struct Owner {
    std::shared_ptr<ThreadInfo> info;  // null if the holder is not known
    LiveProcess* process = nullptr;    // null if it is not being recorded
    LiveThread* thread = nullptr;
    uintptr_t owner_field = 0;  // in its own process
  };

  void look_at_waiters(int64_t now, bool looks_at_all);
  void look(const Waiter& waiter, int64_t now);
  void read_holder(const Waiter& waiter, int64_t now);
  Owner find_holder(const Waiter& waiter, pid_t owner) const;
  Owner find_holder_of_shared_lock(const Waiter& waiter, pid_t owner) const;
  // Null if the thread is not blocked.
  std::shared_ptr<SeenWait> current_wait(LiveProcess& process, LiveThread& thread);
  void find_deadlock(const Waiter& waiter, int64_t now);

  SourceContext& context_;
  PendingHolds pending_;
  std::vector<LiveProcess*> processes_;  // during a poll, as is the next
  absl::flat_hash_map<const SeenWait*, Waiter> waiters_;
};

}  // namespace gyre::collector
