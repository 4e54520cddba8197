#include "profiler/collector/accounts/thread_accounts.h"

#include "platform/process/process_stat.h"

namespace gyre::collector {

void ThreadAccounts::begin_main_thread(int64_t cpu_time, int64_t time) {
  Reading& last = readings_[&process_.main_thread()];
  last.time = std::max(last.time, time);
  last.cpu_time = std::max(last.cpu_time, cpu_time);
}

void ThreadAccounts::leave_out_past(int64_t now) {
  past_.clear();
  past_left_out_ = now;
  for (const pid_t tid : proc::threads(process_.pid())) {
    const auto stat = proc::stat(process_.pid(), tid);
    past_[tid] = {now, proc::schedstat(process_.pid(), tid).running, stat ? stat->system_time : 0};
  }
}

ThreadAccounts::Reading& ThreadAccounts::last_reading(const LiveThread& thread) {
  const auto [entry, is_new] = readings_.try_emplace(&thread);
  if (!is_new) return entry->second;
  if (const auto past = past_.extract(thread.info->tid)) return entry->second = past.mapped();
  // A thread that the library did not start is found some time after it began.
  return entry->second = {thread.has_clock ? thread.info->start
                                           : std::max(process_.info->start, past_left_out_)};
}

void ThreadAccounts::book(const LiveThread& thread, Reading reading) {
  Reading& last = last_reading(thread);
  if (reading.time < last.time) return;
  reading.cpu_time = std::max(reading.cpu_time, last.cpu_time);
  reading.system_time = std::max(reading.system_time, last.system_time);
  const Reading before = std::exchange(last, reading);
  // A running thread's count lags by up to a tick.
  const int64_t amount =
      std::min(reading.cpu_time - before.cpu_time, reading.time - before.time + 2 * clock::tick());
  total_ += amount;
  // Where threads are chosen by name, one that is sampled may have had an unwanted name for a while.
  const bool is_held = context_.settings.wants_every_thread() || (thread.is_wanted && !thread.has_clock);
  if (amount == 0 || !is_held) return;
  const Gap gap = thread.refuses_stops        ? Gap::kOutOfReach
                  : thread.is_sampled_outside ? Gap::kKernel
                  : thread.has_clock          ? Gap::kBetweenSamples
                                              : Gap::kOutOfReach;
  Segment& segment = context_.history.current();
  segment.append(segment.track(thread.info).thread_cpu,
                 {before.time, reading.time, amount, reading.system_time - before.system_time, gap});
}

void ThreadAccounts::read(LiveThread& thread, int64_t now) {
  const auto counts = thread.info->end == 0 ? thread.scheduler_counts() : std::nullopt;
  if (!counts) return;
  const bool needs_system_time = thread.is_sampled_outside && counts->running > last_reading(thread).cpu_time;
  const auto stat = needs_system_time ? proc::stat(process_.pid(), thread.info->tid) : std::nullopt;
  book(thread, {now, counts->running, stat ? stat->system_time : 0});
}

void ThreadAccounts::read_all(int64_t now) {
  for (auto& [tid, thread] : process_.threads) read(thread, now);
}

void ThreadAccounts::read_unsampled(int64_t now) {
  constexpr int kMostThreads = 64;
  for (int count = 0; auto& [tid, thread] : process_.threads) {
    if (!thread.has_clock && !thread.is_sampled_outside && count++ < kMostThreads) read(thread, now);
  }
}

void ThreadAccounts::note_idle(int64_t now) {
  for (auto& [thread, reading] : readings_) reading.time = std::max(reading.time, now);
}

void ThreadAccounts::read_at_end(LiveThread& thread) {
  const ThreadInfo& info = *thread.info;
  if (info.cpu_time <= 0) return;
  const int64_t end = info.end != 0 ? info.end : info.process->end;
  book(thread, {std::max(end, last_reading(thread).time), info.cpu_time});
}

void ThreadAccounts::end(LiveThread& thread) {
  read_at_end(thread);
  if (!thread.info->is_main) readings_.erase(&thread);
}

}  // namespace gyre::collector
