#include "profiler/collector/sources/waits/lock_holders.h"

#include "profiler/collector/sources/thread_stack.h"

namespace gyre::collector {
namespace {

using clock::kMillisecond;

// A long wait is looked at again after this fraction of its length, within a limit.
constexpr int kLooksInLengthOfWait = 32;
constexpr int64_t kLongestLookGap = 250 * kMillisecond;
// The waiters of a crowded lock take turns, so that together they are looked at about this often.
constexpr int64_t kLookGapInCrowd = kMillisecond / 2;
// Polls come often for this long after a new wait for a lock, since they are the samples of its holders.
constexpr int64_t kHurryAfterLockWait = 300 * kMillisecond;
constexpr int64_t kShortestDeadlock = 100 * kMillisecond;
constexpr int64_t kOver = INT64_MAX;

bool is_still_in(LiveThread& thread, const SeenWait& wait) {
  return thread.scheduler_counts() == wait.counts;
}

// The counts do not show a thread that has been woken, and has yet to get a CPU.
bool is_still_asleep(const LiveProcess& process, LiveThread& thread, const SeenWait& wait) {
  return blocked_call(process.pid(), thread.info->tid) && is_still_in(thread, wait);
}

// A thread of a process that is not being recorded has only a name.
std::shared_ptr<ThreadInfo> unrecorded_thread(pid_t tid, const SharedAddress& lock) {
  std::string name = proc::read(tid, "comm").value_or("");
  if (name.empty() || proc::own_id(tid, tid) != tid || !address_in(proc::mappings(tid), lock)) return nullptr;
  name.pop_back();
  auto thread = std::make_shared<ThreadInfo>();
  thread->tid = tid;
  thread->name = std::move(name);
  return thread;
}

}  // namespace

void LockHolders::flush(int64_t now) {
  look_at_waiters(now, true);
  pending_.flush(context_.processes(), now);
}

void LockHolders::look_at_waiters(int64_t now, bool looks_at_all) {
  processes_ = context_.processes();
  pending_.poll(processes_, now);
  waiters_.clear();
  if (!context_.is_recording()) return;
  absl::flat_hash_map<std::pair<const LiveProcess*, uintptr_t>, int> crowds;
  std::vector<std::shared_ptr<SeenWait>> waits;  // a look can replace a thread's `last_wait`
  for (LiveProcess* process : processes_) {
    if (process->is_leaving()) continue;
    for (auto& [tid, thread] : process->threads) {
      const auto& wait = thread.last_wait;
      if (wait == nullptr || !wait->blocker || wait->search.next_look == kOver || thread.info->end != 0)
        continue;
      waits.push_back(wait);
      waiters_[wait.get()] = {process, &thread, wait.get()};
      ++crowds[{process, wait->blocker->futex}];
    }
  }
  for (const auto& wait : waits) {
    if (!looks_at_all && now < wait->search.next_look) continue;
    const Waiter& waiter = waiters_.at(wait.get());
    look(waiter, now);
    if (wait->search.next_look == kOver) continue;
    const int64_t gap = std::max((now - wait->since) / kLooksInLengthOfWait,
                                 crowds[{waiter.process, wait->blocker->futex}] * kLookGapInCrowd);
    wait->search.next_look = now + std::min(gap, kLongestLookGap);
  }
}

void LockHolders::look(const Waiter& waiter, int64_t now) {
  SeenWait& wait = *waiter.wait;
  const Blocker& blocker = *wait.blocker;
  if (waiter.thread->last_wait.get() != &wait) {
    wait.search.next_look = kOver;
    return;
  }
  // A wait that this very poll has found is taken as it was found. Short ones would have no holder otherwise.
  const bool is_new = wait.search.next_look == 0 && wait.since >= context_.pace.last_poll();
  if (is_new && blocker.is_surely_lock) context_.pace.hurry_for(now, kHurryAfterLockWait);
  if (!blocker.read_owner && PendingHolds::is_wake_awaited(*waiter.process, wait)) return;
  if (!is_new && !is_still_in(*waiter.thread, wait)) {
    wait.search.next_look = kOver;
  } else if (blocker.read_owner) {
    read_holder(waiter, now);
  } else {
    pending_.await_wake(*waiter.process, *waiter.thread, now);
  }
}

void LockHolders::read_holder(const Waiter& waiter, int64_t now) {
  SeenWait& wait = *waiter.wait;
  const pid_t owner = wait.search.owner = wait.blocker->read_owner();
  wait.search.holders_wait.reset();
  // While a lock passes from one thread to the next, the time goes to the holders before and after.
  if (owner == kNoOwner) return;
  const Owner holder = find_holder(waiter, owner);
  const auto holders_wait =
      holder.thread == nullptr ? nullptr : current_wait(*holder.process, *holder.thread);
  // The stack is the holder's only if that had the lock both before and after it was taken.
  if (holder.thread != nullptr && wait.blocker->read_owner() != owner) return;
  wait.search.holders_wait = holders_wait;
  find_deadlock(waiter, now);
  // A waiter that is the owner has just been given the lock, unless it is waiting for itself.
  const bool is_hold = wait.subject.kind != WaitKind::kJoin && holder.thread != waiter.thread;
  if (!is_hold && !wait.search.is_deadlocked) return;

  if (holder.thread == nullptr) {
    pending_.add(*waiter.thread, wait, now, holder.info, kNone);
  } else if (holders_wait == nullptr) {
    pending_.await_sample(*waiter.thread, wait, now, *holder.process, *holder.thread, holder.owner_field);
  } else {
    Segment& segment = context_.history.current();
    const uint32_t stack = segment.push(context_.stacks.intern(segment, *holder.process, holders_wait->stack),
                                        holders_wait->leaf(segment));
    pending_.note_holding_stack({holder.info, holder.owner_field, false, now, segment.serial, stack});
    pending_.add(*waiter.thread, wait, now, holder.info, stack);
  }
}

LockHolders::Owner LockHolders::find_holder(const Waiter& waiter, pid_t owner) const {
  if (owner == kUnknownOwner) return {};
  if (waiter.wait->blocker->shared) return find_holder_of_shared_lock(waiter, owner);
  LiveThread* thread = waiter.process->find_by_own_id(owner);
  if (thread == nullptr || thread->info->end != 0) return {};
  return {thread->info, waiter.process, thread, waiter.wait->blocker->owner_field};
}

// The owner has written the id that it has in its own pid namespace. So it is the one thread with that id
// which has the lock's memory and is not waiting for the lock.
LockHolders::Owner LockHolders::find_holder_of_shared_lock(const Waiter& waiter, pid_t owner) const {
  const Blocker& blocker = *waiter.wait->blocker;
  std::vector<Owner> candidates;
  bool is_id_of_recorded_thread = false;
  for (LiveProcess* process : processes_) {
    LiveThread* found = process->find_by_own_id(owner);
    if (found == nullptr || found->info->end != 0) continue;
    LiveThread& thread = *found;
    is_id_of_recorded_thread |= thread.info->tid == owner;
    const auto futex = address_in(*process, *blocker.shared);
    const auto& wait = thread.last_wait;
    if (!futex ||
        (wait && wait->blocker && wait->blocker->shared == blocker.shared && is_still_in(thread, *wait)))
      continue;
    candidates.push_back({thread.info, process, &thread,
                          blocker.owner_field == 0 ? 0 : *futex + (blocker.owner_field - blocker.futex)});
  }
  if (candidates.size() == 1) return candidates.front();
  const bool may_be_unrecorded = candidates.empty() && !is_id_of_recorded_thread &&
                                 waiter.process->own_id_of(*waiter.thread) == waiter.thread->info->tid;
  return {may_be_unrecorded ? unrecorded_thread(owner, *blocker.shared) : nullptr};
}

std::shared_ptr<SeenWait> LockHolders::current_wait(LiveProcess& process, LiveThread& thread) {
  const auto counts = thread.scheduler_counts();
  if (!counts || process.is_leaving()) return nullptr;
  // A thread that has been woken is still where it slept, until it gets a CPU.
  if (thread.last_wait != nullptr && thread.last_wait->counts == *counts) return thread.last_wait;
  const auto call = blocked_call(process.pid(), thread.info->tid);
  if (!call || call->pc == 0) return nullptr;
  WalkedStack stack;
  take_blocked_stack(process, thread, *call, stack);
  if (thread.scheduler_counts() != counts) return nullptr;
  return describe_wait(context_, process, thread, *call, *counts, stack);
}

// The looks at the threads of a cycle were at different times. It is a deadlock only if all are asleep, all
// their locks then have the same owners as before, and all are still asleep afterwards.
void LockHolders::find_deadlock(const Waiter& waiter, int64_t now) {
  waiter.wait->search.is_deadlocked = false;
  std::vector<const Waiter*> cycle;
  for (const SeenWait* wait = waiter.wait; cycle.empty() || wait != waiter.wait;
       wait = wait->search.holders_wait.lock().get()) {
    const auto found = waiters_.find(wait);
    if (found == waiters_.end() || cycle.size() == waiters_.size() || wait->blocker->can_time_out ||
        now - wait->since < kShortestDeadlock) {
      return;
    }
    cycle.push_back(&found->second);
  }
  const auto is_asleep = [](const Waiter* one) {
    return is_still_asleep(*one->process, *one->thread, *one->wait);
  };
  const auto has_same_owner = [](const Waiter* one) {
    return one->wait->blocker->read_owner() == one->wait->search.owner;
  };
  waiter.wait->search.is_deadlocked = std::ranges::all_of(cycle, is_asleep) &&
                                      std::ranges::all_of(cycle, has_same_owner) &&
                                      std::ranges::all_of(cycle, is_asleep);
}

}  // namespace gyre::collector
