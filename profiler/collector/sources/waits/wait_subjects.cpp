// The part of WaitSubjects that deals with locks, conditions and joins.
#include "profiler/collector/sources/waits/wait_subjects.h"

#include <fmt/format.h>

#include "profiler/collector/sources/waits/wait_kinds.h"
#include "profiler/model/waits.h"

namespace gyre::collector {
namespace {

constexpr size_t kFramesInSite = 24;
constexpr size_t kMostObjects = 4096;
constexpr int64_t kAgeOfFinalName = 40 * clock::kMillisecond;

std::vector<ModuleAddress> site_of(const LiveProcess& process, const WalkedStack& stack) {
  std::vector<ModuleAddress> site;
  for (const StackFrame& frame : stack.frames) {
    const PlacedModule* placed = process.code.module(frame.module);
    if (placed != nullptr && !placed->is_gyre)
      site.emplace_back(placed->module, frame.address - placed->start);
    if (site.size() == kFramesInSite) break;
  }
  return site;
}

// The code that waits for a global variable is nearly always in the module that has it.
ModuleAddress variable_at(const LiveProcess& process, const WalkedStack& stack, uintptr_t address) {
  for (const StackFrame& frame : stack.frames) {
    const PlacedModule* placed = process.code.module(frame.module);
    if (placed != nullptr && address - placed->start < placed->module->identity().size)
      return {placed->module, address - placed->start};
  }
  return {};
}

// An interpreter can reach one line by several native paths, so its own frames count if there are any.
size_t hash_of(const WalkedStack& stack) {
  size_t hash = 0;
  for (const ScriptFrame& frame : stack.scripts) hash = absl::HashOf(hash, frame.function, frame.line);
  if (!stack.scripts.empty()) return hash;
  for (const StackFrame& frame : stack.frames) hash = absl::HashOf(hash, frame.address);
  return hash;
}

}  // namespace

std::shared_ptr<SeenWait> describe_wait(SourceContext& context, LiveProcess& process, LiveThread& thread,
                                        const BlockedCall& call, const proc::SchedulerCounts& counts,
                                        const WalkedStack& stack) {
  // A wait from before a stop has had its last look.
  if (thread.last_wait == nullptr || thread.last_wait->counts != counts ||
      thread.last_wait->since < context.state_since) {
    thread.last_wait = std::make_shared<SeenWait>(SeenWait{call, counts, stack, clock::now()});
    context.wait_subjects->describe(process, thread, *thread.last_wait);
  }
  return thread.last_wait;
}

void WaitSubjects::describe(LiveProcess& process, const LiveThread& thread, SeenWait& wait) {
  wait.subject.kind = kind_of(wait.call);
  if (const auto futex = futexes_.inspect(process, thread, wait)) {
    describe_futex(process, thread, *futex, wait);
  } else {
    describe_call(process, thread, wait);
  }
}

void WaitSubjects::poll(int64_t now) {
  // Names that have left the history make room for new ones.
  if (context_.history.oldest_time() > names_since_) {
    names_ = {};
    names_since_ = now;
  }
  for (LiveProcess* process : context_.processes()) {
    for (auto& [tid, thread] : process->threads) {
      SeenWait* wait = thread.last_wait.get();
      if (wait == nullptr || now - wait->since < kAgeOfFinalName || std::exchange(wait->has_final_name, true))
        continue;
      if (thread.scheduler_counts() != wait->counts) continue;
      SeenWait again{wait->call, wait->counts, wait->stack, wait->since};
      describe(*process, thread, again);
      wait->is_renamed = again.subject != wait->subject && thread.scheduler_counts() == wait->counts;
      if (wait->is_renamed) wait->subject = std::move(again.subject);
    }
  }
}

void WaitSubjects::describe_futex(LiveProcess& process, const LiveThread& thread, const FutexWait& futex,
                                  SeenWait& wait) {
  WaitSubject& subject = wait.subject;
  wait.blocker = futex.blocker;
  if (futex.kind >= FutexWait::kGlobalLock) return describe_wait_of_runtime(process, futex, wait);
  if (futex.kind == FutexWait::kJoin) {
    subject = {WaitKind::kJoin, "a thread"};
    if (const LiveThread* found = process.find_by_own_id(futex.blocker->read_owner())) {
      const ThreadInfo& joined = *found->info;
      subject.name = names_.admit("thread " + model::thread_title(joined.name, joined.tid),
                                  "thread " + joined.name, subject.name);
    }
    return;
  }
  if (futex.kind == FutexWait::kLock || futex.kind == FutexWait::kBare) {
    subject = {futex.kind == FutexWait::kLock || futex.has_value_of_lock ? WaitKind::kLock : WaitKind::kOther,
               "futex"};
    name_lock(process, futex, wait);
  } else {
    subject = {WaitKind::kCondition, futex.kind == FutexWait::kSemaphore ? "semaphore"
                                     : futex.kind == FutexWait::kBarrier ? "barrier"
                                                                         : "condition variable"};
  }
  subject.variable = variable_at(process, wait.stack, futex.object);
  wait.has_final_name = futex.kind == FutexWait::kLock || futex.kind == FutexWait::kBarrier;
  subject.is_idle = !wait.has_final_name && waits_for_work(process, thread, futex.object, wait);
  subject.is_in_span = futex.kind == FutexWait::kBare && thread.span_state == SpanState::kInside;
}

void WaitSubjects::name_lock(LiveProcess& process, const FutexWait& futex, SeenWait& wait) {
  if (futex.kind == FutexWait::kBare) {
    wait.subject.site = site_of(process, wait.stack);
    // The word may be the thread's own, on which it sleeps for any lock or condition, as in Abseil.
    if (!futex.blocker || !futex.blocker->is_surely_lock) return;
  }
  ObjectId id{process.info->serial, {0, 0, futex.object}};
  if (futex.blocker && futex.blocker->shared) {
    id = {0, *futex.blocker->shared};
    id.second.offset -= futex.blocker->futex - futex.object;
  }
  if (origins_.size() > kMostObjects) origins_.clear();
  const auto [entry, is_new] = origins_.try_emplace(id);
  Origin& origin = entry->second;
  if (is_new) {
    if (process.waits.find_allocation)
      allocation_searches_.spend([&] { origin.site = process.waits.find_allocation(futex.object); });
    origin.is_allocation_site = !origin.site.empty();
    if (origin.site.empty()) origin.site = site_of(process, wait.stack);
    origin.site.resize(std::min(origin.site.size(), kFramesInSite));
  }
  wait.subject.origin = origin.site;
  wait.subject.is_allocation_site = origin.is_allocation_site;
}

// Spans tell best. Without them, a pool shows as several threads that wait for one condition in one place.
bool WaitSubjects::waits_for_work(const LiveProcess& process, const LiveThread& thread, uintptr_t condition,
                                  const SeenWait& wait) {
  if (thread.span_state != SpanState::kUnused) return thread.span_state == SpanState::kOutside;
  if (conditions_.size() > kMostObjects) conditions_.clear();
  Condition& known =
      conditions_
          .try_emplace({process.info->serial, condition, hash_of(wait.stack)}, Condition{thread.info->serial})
          .first->second;
  return known.is_of_pool |= known.first_waiter != thread.info->serial;
}

}  // namespace gyre::collector
