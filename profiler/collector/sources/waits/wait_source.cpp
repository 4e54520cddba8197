#include "profiler/collector/sources/waits/wait_source.h"

#include <fmt/format.h>

#include <cstring>

#include "profiler/collector/sources/absences/absence_meter.h"
#include "profiler/collector/sources/thread_stack.h"
#include "profiler/collector/sources/waits/seen_wait.h"
#include "profiler/collector/sources/waits/wait_kinds.h"

namespace gyre::collector {
namespace {

using clock::kMillisecond;

// A thread that has been blocked for a time is looked at again after this fraction of it, within a limit.
constexpr int kPollsInLengthOfWait = 32;
constexpr int64_t kLongestPollGap = 250 * kMillisecond;
constexpr int64_t kQuotaPeriod = 100 * kMillisecond;
// After a thread has gone from a wait of this length to another, polls come often for a while: with no log of
// its switches, only they can find the border between two waits.
constexpr int64_t kLongWait = 15 * kMillisecond;
constexpr int64_t kHurryAfterLongWait = 500 * kMillisecond;

struct Wait {
  UniqueFd call_file;
  std::optional<AbsenceMeter> meter;  // from the first poll of a recording
  int64_t next_poll = 0;
  bool is_counted_as_unsampled = false;

  bool has_place = false;    // it was blocked at the last poll, and what follows tells where
  int64_t seen_blocked = 0;  // when that wait was first seen
  int64_t last_sighting = 0;
  std::shared_ptr<SeenWait> seen;
  Span::Kind kind = Span::kWait;
};

// Room for the one stack that is being read, whichever process it is of.
WalkedStack scratch;

class WaitSource : public Source {
 public:
  WaitSource(SourceContext& context, std::shared_ptr<LiveProcess> process, PerfClocks& perf)
      : Source(context, std::move(process)), perf_(perf) {}

  void poll(int64_t now) override;
  void poll_quiet(int64_t now) override { poll(now); }
  void flush(int64_t now) override;
  void follow_state() override;
  void end_thread(LiveThread& thread) override;
  void end_process() override { context_.quotas.read(history_, clock::now(), 0); }

 private:
  void poll_threads(int64_t now, bool polls_all);
  void poll_thread(LiveThread& thread, Wait& wait, int64_t now);
  std::optional<SchedulerReading> read_thread(LiveThread& thread, Wait& wait,
                                              const proc::SchedulerCounts& counts);
  std::optional<BlockedCall> find_call(LiveThread& thread, Wait& wait);
  // Leaves the stack in `scratch`.
  bool take_stack(LiveThread& thread, const BlockedCall& call);
  void begin_wait(LiveThread& thread, Wait& wait, const BlockedCall& call,
                  const proc::SchedulerCounts& counts, int64_t time);
  void add_reading(LiveThread& thread, Wait& wait, const SchedulerReading& reading);
  void check_permission(pid_t tid, int error);
  void check_scheduler_counts(LiveThread& thread, Wait& wait, int64_t now);
  void count_as_unsampled(Wait& wait, int64_t now);
  void append_sighting(const LiveThread& thread, Wait& wait, int64_t time);
  void append_absences(const LiveThread& thread);

  PerfClocks& perf_;
  Absences absences_;  // on their way from a meter to the history
  bool watches_quotas_ = false;
  PerThread<Wait> waits_;
  bool is_forbidden_ = false;
};

void WaitSource::poll(int64_t now) {
  poll_threads(now, false);
  if (!std::exchange(watches_quotas_, true)) context_.quotas.watch_groups_of(process_.pid());
  context_.quotas.read(history_, now, kQuotaPeriod);
}

// Each segment gets a sighting of its own, since those before it may be dropped.
void WaitSource::flush(int64_t now) {
  if (context_.is_recording()) poll_threads(now, true);
  for (auto& [thread, wait] : waits_) {
    if (!wait.meter) continue;
    append_sighting(*thread, wait, wait.meter->last().time);
    wait.last_sighting = 0;
    wait.meter->flush(absences_);
    append_absences(*thread);
  }
  context_.quotas.read(history_, now, 1);
}

void WaitSource::follow_state() {
  waits_.clear();
  for (auto& [tid, thread] : process_.threads) thread.switches_often = false;
  context_.quotas = {};
  watches_quotas_ = false;
}

void WaitSource::end_thread(LiveThread& thread) {
  const auto entry = waits_.extract(&thread);
  if (entry.empty() || !entry.mapped().meter) return;
  Wait& wait = entry.mapped();
  append_sighting(thread, wait, wait.meter->last().time);
  wait.meter->finish(thread.info->end, absences_);
  append_absences(thread);
}

void WaitSource::poll_threads(int64_t now, bool polls_all) {
  for (auto& [tid, thread] : process_.threads) {
    if (process_.is_leaving()) return;
    if (!thread.is_wanted || thread.info->end != 0) continue;
    Wait& wait = waits_[&thread];
    if (is_forbidden_) {
      wait.meter.reset();
      count_as_unsampled(wait, now);
    } else if (polls_all || now >= wait.next_poll ||
               (wait.meter && (wait.meter->has_log() || thread.last_sampled > wait.meter->last().time))) {
      poll_thread(thread, wait, now);
    }
  }
}

void WaitSource::poll_thread(LiveThread& thread, Wait& wait, int64_t now) {
  std::optional<AbsenceMeter>& meter = wait.meter;
  if (meter && meter->wants_log(now) && !perf_.refusal())
    meter->open_log(process_.pid(), thread.info->tid, now);
  const auto counts = meter && meter->is_still_blocked() ? meter->last().counts : thread.scheduler_counts();
  if (!counts) return check_scheduler_counts(thread, wait, now);
  thread.last_seen = now;
  if (meter && meter->last().is_blocked && *counts == meter->last().counts) {
    wait.next_poll = now + std::min((now - wait.seen_blocked) / kPollsInLengthOfWait, kLongestPollGap);
    if (wait.has_place && std::exchange(wait.seen->is_renamed, false)) append_sighting(thread, wait, now);
    return add_reading(thread, wait, {std::max(now, meter->last().time), *counts, true});
  }
  wait.next_poll = 0;
  if (const auto reading = read_thread(thread, wait, *counts)) add_reading(thread, wait, *reading);
}

// For a thread that has run since the last poll, or could have.
std::optional<SchedulerReading> WaitSource::read_thread(LiveThread& thread, Wait& wait,
                                                        const proc::SchedulerCounts& counts) {
  SchedulerReading reading{clock::now(), counts};
  if (wait.meter) append_sighting(thread, wait, wait.meter->last().time);
  if (const auto call = find_call(thread, wait)) {
    const bool has_stack = call->pc != 0 && take_stack(thread, *call);
    const int64_t time = clock::now();
    // If it has run meanwhile, the stack may be a mix of two.
    if (thread.scheduler_counts() == counts) {
      if (has_stack) begin_wait(thread, wait, *call, counts, time);
      wait.has_place = has_stack;
      wait.seen_blocked = time;
      reading = {time, counts, true};
    }
  }
  wait.has_place &= reading.is_blocked;
  if (is_forbidden_) return std::nullopt;
  // A thread's first wait is mostly a long one, for which the count of its waits is of no use.
  if (wait.meter ? wait.meter->has_log() : reading.is_blocked) return reading;
  if (wait.meter && counts == wait.meter->last().counts) {
    reading.times_blocked = wait.meter->last().times_blocked;
    return reading;
  }
  const std::string status = proc::status(process_.pid(), thread.info->tid);
  reading.times_blocked = static_cast<int64_t>(proc::number_in(status, "voluntary_ctxt_switches"));
  if (!proc::has_ended(proc::state_in(status))) return reading;
  wait.has_place = false;
  return std::nullopt;
}

void WaitSource::begin_wait(LiveThread& thread, Wait& wait, const BlockedCall& call,
                            const proc::SchedulerCounts& counts, int64_t time) {
  if (wait.has_place && wait.meter && !wait.meter->has_log() && time - wait.seen_blocked > kLongWait &&
      wait.seen->stack != scratch)
    context_.pace.hurry_for(time, kHurryAfterLongWait);
  wait.seen = describe_wait(context_, process_, thread, call, counts, scratch);
  wait.has_place = true;
  wait.kind = waits_for_events(call) ? Span::kWaitForEvents : Span::kWait;
  append_sighting(thread, wait, time);
}

void WaitSource::add_reading(LiveThread& thread, Wait& wait, const SchedulerReading& reading) {
  if (wait.meter) {
    wait.meter->add(reading, absences_);
  } else {
    wait.meter.emplace(reading, std::max(thread.info->start, context_.state_since), absences_);
  }
  append_absences(thread);
  thread.switches_often = wait.meter->switches_often();
  process_.is_slowed_by_tracker |= wait.meter->only_switches();
}

std::optional<BlockedCall> WaitSource::find_call(LiveThread& thread, Wait& wait) {
  // A thread that was running at the last poll most likely still is, which a kept descriptor tells cheaply.
  if (wait.has_place || thread.last_sampled < context_.state_since) {
    wait.call_file.reset();
  } else if (thread.read_kept(wait.call_file, "syscall").starts_with("running")) {
    return std::nullopt;
  }
  errno = 0;
  const auto call = blocked_call(process_.pid(), thread.info->tid);
  if (!call) check_permission(thread.info->tid, errno);
  return call;
}

bool WaitSource::take_stack(LiveThread& thread, const BlockedCall& call) {
  const pid_t tid = thread.info->tid;
  const int error = take_blocked_stack(process_, thread, call, scratch);
  const bool whole = scratch.end == stacks::WalkEnd::kRoot;
  if (!whole) check_permission(tid, error);
  // `gyre record -p` stops each thread for a moment, and runs it on a stack that is not the program's.
  if (!whole && proc::number_in(proc::read(process_.pid(), tid, "status").value_or(""), "TracerPid") != 0)
    return false;
  return !is_forbidden_;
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

void WaitSource::append_sighting(const LiveThread& thread, Wait& wait, int64_t time) {
  if (!wait.has_place || std::exchange(wait.last_sighting, time) == time) return;
  Segment& segment = history_.current();
  const uint32_t caller = context_.stacks.intern(segment, process_, wait.seen->stack);
  segment.append(segment.track(thread.info).spans,
                 {time, 0, segment.push(caller, wait.seen->leaf(segment)), 0, wait.kind});
}

void WaitSource::append_absences(const LiveThread& thread) {
  Segment& segment = history_.current();
  for (const Absence& absence : absences_) {
    if (absence.start < process_.leaving_since) segment.append(segment.track(thread.info).absences, absence);
  }
  absences_.clear();
}

}  // namespace

std::shared_ptr<Source> make_wait_source(SourceContext& context, std::shared_ptr<LiveProcess> process,
                                         PerfClocks& perf) {
  return std::make_shared<WaitSource>(context, std::move(process), perf);
}

}  // namespace gyre::collector
