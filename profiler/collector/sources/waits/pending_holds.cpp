#include "profiler/collector/sources/waits/pending_holds.h"

#include <ranges>

#include "profiler/buffer/lock_watch.h"

namespace gyre::collector {
namespace {

using clock::kMillisecond;

// A running holder waits this long for a sample that says that it has the lock.
constexpr int64_t kLongestWaitForSample = 500 * kMillisecond;
// A sample that cannot say so stands for a holder only if it is this near.
constexpr int64_t kReachOfPlainSample = 5 * kMillisecond;
// The stack of a wake is in the ring by this long after the wait is seen to be over.
constexpr int64_t kLongestWakeDelay = 100 * kMillisecond;
constexpr int64_t kLongestUnusedWatch = 2 * clock::kSecond;

uint32_t intern(Segment& segment, const ThreadInfo* holder) {
  if (holder == nullptr) return segment.holders.intern({});
  return segment.holders.intern(
      {holder->tid, holder->name, holder->process ? holder->process->generated_code : nullptr});
}

}  // namespace

StoredHold& PendingHolds::append(const std::shared_ptr<ThreadInfo>& waiter, const WaitSubject& lock,
                                 const Sighting& seen) {
  Segment& segment = history_.current();
  std::vector<StoredHold>& holds = segment.track(waiter).holds;
  segment.append(holds, {seen.start, seen.end, segment.intern_subject(lock),
                         intern(segment, seen.holder.get()), seen.stack, false});
  return holds.back();
}

void PendingHolds::add(const LiveThread& waiter, SeenWait& wait, int64_t time,
                       const std::shared_ptr<ThreadInfo>& holder, uint32_t stack) {
  if (!waiter.is_wanted) return;
  Segment& segment = history_.current();
  std::vector<StoredHold>& holds = segment.track(waiter.info).holds;
  const bool extends = std::exchange(wait.search.may_extend_hold, true) && !holds.empty() &&
                       holds.back().start >= wait.since &&
                       holds.back().holder == intern(segment, holder.get()) && holds.back().stack == stack;
  StoredHold& hold = extends ? holds.back() : append(waiter.info, wait.subject, {time, time, holder, stack});
  hold.end = time;
  hold.is_deadlock |= wait.search.is_deadlocked;
}

void PendingHolds::await_sample(const LiveThread& waiter, SeenWait& wait, int64_t time, LiveProcess& process,
                                const LiveThread& holder, uintptr_t owner_field) {
  wait.search.may_extend_hold = false;
  if (!waiter.is_wanted) return;
  const bool samples_tell =
      owner_field != 0 && process.waits.watch != nullptr && holder.has_clock && !holder.is_sampled_outside;
  if (samples_tell) watch_owner(process, owner_field, time);
  running_[{holder.info->serial, samples_tell ? owner_field : 0}].push_back(
      {waiter.info, wait.subject, time, holder.info});
}

// If there is no room, the lock that has gone longest without a running holder gives way.
void PendingHolds::watch_owner(LiveProcess& process, uintptr_t owner_field, int64_t time) {
  watched_[{process.info->serial, owner_field}] = time;
  auto& fields = process.waits.watch->owner_fields;
  if (std::ranges::any_of(fields, [&](const auto& field) { return field == owner_field; })) return;
  *std::ranges::min_element(fields, {}, [&](const auto& field) {
    const auto known = watched_.find(Key{process.info->serial, field});
    return known == watched_.end() ? 0 : known->second;
  }) = owner_field;
}

void PendingHolds::note_holding_stack(const LockStack& stack) {
  if (stack.address == 0) return;
  const Key key{stack.thread->serial, stack.address};
  const LockStack before = std::exchange(last_holding_stacks_[key], stack);
  const auto found = running_.find(key);
  if (found == running_.end()) return;
  std::erase_if(found->second, [&](const Running& hold) {
    if (hold.time > stack.time) return false;
    const bool was_nearer = before.thread != nullptr && before.segment == stack.segment &&
                            hold.time - before.time < stack.time - hold.time;
    append(hold.waiter, hold.lock,
           {hold.time, hold.time, hold.holder, was_nearer ? before.stack : stack.stack});
    return true;
  });
}

uint32_t PendingHolds::nearest_sample(const ThreadInfo& thread, int64_t time) const {
  const auto track = history_.current().tracks.find(thread.serial);
  if (track == history_.current().tracks.end()) return kNone;
  std::pair<int64_t, uint32_t> nearest{kReachOfPlainSample, kNone};
  for (const Span& span : std::views::reverse(track->second.spans)) {
    if (span.is_wait()) continue;
    if (span.time < time - kReachOfPlainSample) break;
    nearest = std::min(nearest, {std::abs(span.time - time), span.stack});
  }
  return nearest.second;
}

void PendingHolds::settle_running(int64_t before) {
  absl::erase_if(running_, [&](auto& entry) {
    const Key& key = entry.first;
    const auto last = last_holding_stacks_.find(key);
    const bool has_last =
        last != last_holding_stacks_.end() && last->second.segment == history_.current().serial;
    std::erase_if(entry.second, [&](const Running& hold) {
      if (hold.time >= before) return false;
      const uint32_t stack = key.second == 0 ? nearest_sample(*hold.holder, hold.time)
                             : has_last      ? last->second.stack
                                             : kNone;
      append(hold.waiter, hold.lock, {hold.time, hold.time, hold.holder, stack});
      return true;
    });
    return entry.second.empty();
  });
}

bool PendingHolds::is_wake_awaited(const LiveProcess& process, const SeenWait& wait) {
  return process.waits.watch == nullptr ||
         (wait.search.awaits_wake && process.waits.watch->find_awaited(wait.blocker->futex) != nullptr);
}

void PendingHolds::await_wake(LiveProcess& process, const LiveThread& waiter, int64_t time) {
  SeenWait& wait = *waiter.last_wait;
  const uintptr_t futex = wait.blocker->futex;
  if (!waiter.is_wanted) return;
  if (!std::exchange(wait.search.awaits_wake, true))
    sleepers_[{process.info->serial, futex}].push_back({waiter.info, waiter.last_wait, wait.subject, time});
  if (process.waits.watch->find_awaited(futex) != nullptr) return;
  const auto bucket = process.waits.watch->bucket_of(futex);
  const auto vacant = std::ranges::find_if(bucket, [](const auto& word) { return word == 0; });
  (vacant != bucket.end() ? *vacant : bucket[time % bucket.size()]) = futex;
}

void PendingHolds::note_wake(const LockStack& wake) {
  const auto found = sleepers_.find(Key{wake.thread->process->serial, wake.address});
  if (found == sleepers_.end()) return;
  // The waiter's own wake shows that its wait has ended. The wake that ended it may yet come, since a thread
  // records that afterwards, and is often preempted by the one that it has woken.
  for (Sleeper& sleeper : found->second) {
    if (sleeper.waiter != wake.thread || sleeper.since > wake.time) continue;
    sleeper.own_wake = std::min(sleeper.own_wake, wake.time);
    if (sleeper.seen_over == 0) sleeper.seen_over = wake.time;
  }
  std::erase_if(found->second, [&](const Sleeper& sleeper) {
    if (sleeper.since > wake.time || sleeper.own_wake <= wake.time) return false;
    if (const auto wait = sleeper.wait.lock()) wait->search.awaits_wake = false;
    append(sleeper.waiter, sleeper.lock, {sleeper.since, wake.time, wake.thread, wake.stack});
    return true;
  });
}

void PendingHolds::poll(std::span<LiveProcess* const> processes, int64_t now) {
  for (LiveProcess* process : processes) take_stacks(*process);
  settle_running(now - kLongestWaitForSample);
  forget_old(processes, now);
}

void PendingHolds::take_stacks(LiveProcess& process) {
  for (const LockStack& stack : std::exchange(process.waits.lock_stacks, {})) {
    if (stack.segment != history_.current().serial) continue;
    stack.is_wake ? note_wake(stack) : note_holding_stack(stack);
  }
}

void PendingHolds::forget_old(std::span<LiveProcess* const> processes, int64_t now) {
  const auto watch_of = [&](uint64_t serial) -> buffer::LockWatch* {
    const auto found =
        std::ranges::find(processes, serial, [](LiveProcess* one) { return one->info->serial; });
    return found == processes.end() ? nullptr : (*found)->waits.watch;
  };
  absl::erase_if(last_holding_stacks_,
                 [&](const auto& entry) { return entry.second.time < now - kLongestUnusedWatch; });
  absl::erase_if(watched_, [&](const auto& entry) {
    if (entry.second >= now - kLongestUnusedWatch) return false;
    if (buffer::LockWatch* watch = watch_of(entry.first.first)) {
      for (auto& field : watch->owner_fields) field = field == entry.first.second ? 0 : field.load();
    }
    return true;
  });
  absl::erase_if(sleepers_, [&](auto& entry) {
    for (Sleeper& sleeper : entry.second) {
      const auto wait = sleeper.wait.lock();
      if (sleeper.seen_over == 0 && (!wait || wait->search.next_look == INT64_MAX)) sleeper.seen_over = now;
    }
    // Such a wait has timed out, or its wake was missed.
    std::erase_if(entry.second, [&](const Sleeper& sleeper) {
      if (sleeper.seen_over == 0 || now - sleeper.seen_over < kLongestWakeDelay) return false;
      if (sleeper.own_wake == INT64_MAX)
        append(sleeper.waiter, sleeper.lock, {sleeper.since, sleeper.since, nullptr, kNone});
      return true;
    });
    if (!entry.second.empty()) return false;
    buffer::LockWatch* watch = watch_of(entry.first.first);
    if (auto* word = watch == nullptr ? nullptr : watch->find_awaited(entry.first.second)) *word = 0;
    return true;
  });
}

void PendingHolds::flush(std::span<LiveProcess* const> processes, int64_t now) {
  poll(processes, now);
  settle_running(INT64_MAX);
  // So that a wait whose wake is still to come is not charged to the waker of an earlier one.
  for (auto& [key, sleepers] : sleepers_) {
    for (Sleeper& sleeper : sleepers) {
      if (sleeper.seen_over != 0) continue;
      append(sleeper.waiter, sleeper.lock, {sleeper.since, now, nullptr, kNone});
      sleeper.since = now;
    }
  }
}

}  // namespace gyre::collector
