#include "profiler/collector/sources/wait_source.h"

#include <fmt/core.h>

#include <cstring>

#include "profiler/collector/sources/thread_stack.h"
#include "profiler/collector/sources/wait_kinds.h"

namespace gyre::collector {
namespace {

using clock::kMillisecond;

// A thread that has been blocked for a time is looked at again after this fraction of it, within a limit.
constexpr int kPollsInLengthOfWait = 32;
constexpr int64_t kLongestPollGap = 250 * kMillisecond;
// A thread is busy if it ran for this fraction of the time since the last poll, or has not waited for so
// long.
constexpr int kBusyFraction = 10;
constexpr int64_t kBusyWithoutWait = 20 * kMillisecond;
// Time off the CPU for which no wait is seen is kept for the next wait, up to this much beyond one poll.
constexpr int64_t kMostUnplaced = 40 * kMillisecond;
// After a thread has gone from a wait of this length to another, polls come often for a while: only they can
// find the border between two waits.
constexpr int64_t kLongWait = 15 * kMillisecond;
constexpr int64_t kHurryAfterLongWait = 500 * kMillisecond;

struct Wait {
  UniqueFd call_file;
  proc::SchedulerCounts counts;
  int64_t polled = 0;  // 0 before the first poll of a recording
  int64_t next_poll = 0;
  int64_t seen_blocked = 0;  // when the current or the last wait was first seen
  int64_t unplaced = 0;      // time off the CPU that no wait has been seen for yet
  bool is_counted_as_unsampled = false;

  bool is_blocked = false;
  int64_t start = 0;  // of the part of the wait that is not in the history yet
  WalkedStack stack;
  Frame leaf{Frame::kWait};
  Span::Kind kind = Span::kWait;
};

// Room for the one stack that is being read, whichever process it is of.
WalkedStack scratch;

class WaitSource : public Source {
 public:
  using Source::Source;

  void poll(int64_t now) override { poll_threads(now, false); }
  void follow_state() override { waits_.clear(); }

  void flush(int64_t now) override {
    if (context_.is_recording()) poll_threads(now, true);
    for (auto& [thread, wait] : waits_) append(*thread, wait, now);
  }

  void end_thread(LiveThread& thread) override {
    if (const auto wait = waits_.extract(&thread)) append(thread, wait.mapped(), thread.info->end);
  }

 private:
  void poll_threads(int64_t now, bool polls_all);
  void poll_thread(LiveThread& thread, Wait& wait, int64_t now);
  // Leaves the stack in `scratch`.
  std::optional<BlockedCall> find_wait(LiveThread& thread, Wait& wait, const proc::SchedulerCounts& counts);
  void check_permission(pid_t tid, int error);
  void check_scheduler_counts(LiveThread& thread, Wait& wait, int64_t now);
  void count_as_unsampled(Wait& wait, int64_t now);
  // Puts the wait into the history, up to `time`.
  void append(const LiveThread& thread, Wait& wait, int64_t time);

  PerThread<Wait> waits_;
  bool is_forbidden_ = false;
};

void WaitSource::poll_threads(int64_t now, bool polls_all) {
  for (auto& [tid, thread] : process_.threads) {
    if (process_.is_leaving()) return;
    if (!thread.is_wanted || thread.info->end != 0) continue;
    Wait& wait = waits_[&thread];
    if (is_forbidden_) {
      count_as_unsampled(wait, now);
    } else if (polls_all || now >= wait.next_poll || thread.last_sampled > wait.polled) {
      poll_thread(thread, wait, now);
    }
  }
}

void WaitSource::poll_thread(LiveThread& thread, Wait& wait, int64_t now) {
  const auto counts = thread.scheduler_counts();
  if (!counts) return check_scheduler_counts(thread, wait, now);
  thread.last_seen = now;
  if (wait.is_blocked && *counts == wait.counts) {
    wait.polled = now;
    wait.next_poll = now + std::min((now - wait.seen_blocked) / kPollsInLengthOfWait, kLongestPollGap);
    return;
  }
  const auto call = find_wait(thread, wait, *counts);
  const bool is_first = wait.polled == 0;
  const int64_t last_poll = is_first ? std::max(thread.info->start, context_.state_since) : wait.polled;
  const int64_t elapsed = now - last_poll;
  const int64_t ran =
      is_first ? std::min(counts->running, elapsed / 2) : counts->running - wait.counts.running;
  // The delay before a woken thread runs is part of its wait. That of a busy thread is not.
  const bool is_busy =
      ran > elapsed / kBusyFraction || (!wait.is_blocked && wait.start + kBusyWithoutWait < last_poll);
  int64_t off_cpu = elapsed - ran - (is_busy && !is_first ? counts->queued - wait.counts.queued : 0);
  if (is_first && !call) off_cpu = 0;

  const bool was_blocked = wait.is_blocked;
  if (was_blocked) {
    const int64_t share = std::clamp<int64_t>(call ? off_cpu / 2 : off_cpu, 0, elapsed);
    append(thread, wait, last_poll + share);
    off_cpu -= share;
  }
  // A running thread's count lags by up to a tick, so this can be a little negative.
  wait.unplaced = std::clamp(wait.unplaced + off_cpu, -2 * clock::tick(), elapsed + kMostUnplaced);
  wait.counts = *counts;
  wait.polled = now;
  wait.next_poll = 0;
  wait.is_blocked = call.has_value();
  if (!call) return;
  if (was_blocked && now - wait.seen_blocked > kLongWait && wait.stack != scratch)
    context_.pace.hurry_for(now, kHurryAfterLongWait);
  wait.seen_blocked = now;
  wait.start = now - std::exchange(wait.unplaced, 0);
  wait.stack = scratch;
  wait.leaf = {Frame::kWait, static_cast<uint32_t>(kind_of(*call)), static_cast<uint64_t>(call->number)};
  wait.kind = waits_for_events(*call) ? Span::kWaitForEvents : Span::kWait;
}

std::optional<BlockedCall> WaitSource::find_wait(LiveThread& thread, Wait& wait,
                                                 const proc::SchedulerCounts& counts) {
  // A thread that was running at the last poll most likely still is, which a kept descriptor tells cheaply.
  if (wait.is_blocked || thread.last_sampled < context_.state_since) {
    wait.call_file.reset();
  } else if (thread.read_kept(wait.call_file, "syscall").starts_with("running")) {
    return std::nullopt;
  }
  const pid_t tid = thread.info->tid;
  errno = 0;
  const auto call = blocked_call(process_.pid(), tid);
  if (!call) check_permission(tid, errno);
  if (!call || call->pc == 0) return std::nullopt;

  const int error = take_blocked_stack(process_, thread, *call, scratch);
  const bool whole = scratch.end == stacks::WalkEnd::kRoot;
  if (!whole) check_permission(tid, error);
  // `gyre record -p` stops each thread for a moment, and runs it on a stack that is not the program's.
  if (!whole && proc::number_in(proc::read(process_.pid(), tid, "status").value_or(""), "TracerPid") != 0)
    return std::nullopt;
  // If it has run meanwhile, the stack may be a mix of two.
  return thread.scheduler_counts() == counts && !is_forbidden_ ? call : std::nullopt;
}

void WaitSource::check_permission(pid_t tid, int error) {
  if (error != EPERM && error != EACCES && error != ENOSYS) return;
  // The files of a thread that is exiting, and has no memory any more, turn unreadable too.
  if (!proc::field(proc::read(process_.pid(), tid, "status").value_or(""), "VmSize")) return;
  is_forbidden_ = true;
  context_.notes.add(
      "waits",
      fmt::format(
          "waits are not recorded for {}: the system forbids reading its stacks ({}); CPU samples go on",
          process_.info->name, std::strerror(error)));
}

// A thread has no counts before it first runs, or once it has ended. One that is asleep should have them.
void WaitSource::check_scheduler_counts(LiveThread& thread, Wait& wait, int64_t now) {
  const auto stat = [&] { return proc::thread_stat(process_.pid(), thread.info->tid); };
  if (wait.is_counted_as_unsampled) {
    wait.next_poll = now + kLongestPollGap;
  } else if (stat().state == 'S' && !thread.scheduler_counts() && !stat().is_ending) {
    count_as_unsampled(wait, now);
    context_.notes.add(
        "schedstat",
        "waits are not recorded, nor threads noticed that send no samples: the kernel gives no "
        "/proc/PID/task/TID/schedstat (CONFIG_SCHED_INFO)");
  }
}

void WaitSource::count_as_unsampled(Wait& wait, int64_t now) {
  if (!std::exchange(wait.is_counted_as_unsampled, true)) history_.add_loss(Loss::kWaitsNotSampled, 1, now);
}

void WaitSource::append(const LiveThread& thread, Wait& wait, int64_t time) {
  time = std::min(time, process_.leaving_since);
  if (!wait.is_blocked || time <= wait.start) return;
  Segment& segment = history_.current();
  const uint32_t caller = context_.stacks.intern(segment, process_, wait.stack);
  segment.append(segment.track(thread.info).spans,
                 {time, time - wait.start, segment.push(caller, wait.leaf), 0, wait.kind});
  wait.start = time;
}

}  // namespace

std::shared_ptr<Source> make_wait_source(SourceContext& context, std::shared_ptr<LiveProcess> process) {
  return std::make_shared<WaitSource>(context, std::move(process));
}

}  // namespace gyre::collector
