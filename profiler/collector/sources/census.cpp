#include "profiler/collector/sources/census.h"

#include <absl/container/flat_hash_map.h>

#include <csignal>

#include "platform/signal_safe/clock.h"
#include "profiler/collector/sources/wait_sampler.h"

namespace gyre::collector {
namespace {

using clock::kMillisecond;

void check_thread(const LiveProcess& process, LiveThread& thread, History& history, int64_t interval,
                  int64_t now) {
  const auto counts = read_scheduler_counts(process.pid(), thread);
  if (!counts) return;
  const int64_t before = std::exchange(thread.cpu_time_at_census, counts->running);
  const bool was_sampled = std::exchange(thread.was_sampled, false);
  if (before != counts->running) read_thread_name(process, thread);
  const int64_t ran = before < 0 ? 0 : counts->running - before;
  if (was_sampled || !thread.is_wanted ||
      ran < (thread.has_clock ? 60 * kMillisecond + 2 * interval : kMillisecond))
    return;

  if (!std::exchange(thread.is_counted_as_lost, true)) history.add_loss(Loss::kThreadsNotSampled, 1, now);
  // A thread with a clock reports the time itself, once its signal gets through.
  if (thread.has_clock) return;
  Segment& segment = history.current();
  segment.append(segment.track(thread.info).spans,
                 {now, ran, segment.push(kNone, {Frame::kNotSampled}), 0, Span::kKernel});
}

}  // namespace

void read_thread_name(const LiveProcess& process, LiveThread& thread) {
  std::string name = proc::read(process.pid(), thread.info->tid, "comm").value_or("");
  if (!name.ends_with('\n')) return;
  name.pop_back();
  if (name != thread.info->name) process.rename(thread, std::move(name));
}

void take_census(LiveProcess& process, History& history, int64_t interval, int64_t now) {
  if (process.is_leaving || now < process.next_census) return;
  const bool is_first = process.next_census == 0;
  // The first one waits, as most processes are gone by then.
  process.next_census = now + (is_first ? 50 * kMillisecond
                                        : std::max<int64_t>(250, 2 * process.threads.size()) * kMillisecond);
  const std::vector<pid_t> alive = is_first ? std::vector<pid_t>() : proc::threads(process.pid());
  if (alive.empty()) return;

  absl::flat_hash_map<pid_t, LiveThread*> known;
  for (auto& [own_tid, thread] : process.threads) known[thread.info->tid] = &thread;
  for (const pid_t tid : alive) {
    auto entry = known.extract(tid);
    if (entry.empty()) {
      const auto own_tid = process.own_pid == process.pid() ? tid : proc::own_id(process.pid(), tid);
      if (own_tid) check_thread(process, process.thread(*own_tid, now), history, interval, now);
    } else if (entry.mapped()->info->end == 0) {
      check_thread(process, *entry.mapped(), history, interval, now);
    }
  }
  // A listing can miss a thread while others come and go, so ask after each.
  for (const auto& [tid, thread] : known) {
    if (thread->info->end == 0 && !read_scheduler_counts(process.pid(), *thread) &&
        tgkill(process.pid(), tid, 0) != 0) {
      thread->info->end = std::max(thread->wait.polled, thread->info->start);
    }
  }
}

}  // namespace gyre::collector
