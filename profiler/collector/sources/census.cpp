#include "profiler/collector/sources/census.h"

#include <absl/container/flat_hash_map.h>

#include <csignal>

#include "profiler/collector/sources/thread_stack.h"

namespace gyre::collector {
namespace {

using clock::kMillisecond;

constexpr int64_t kFirstDelay = 50 * kMillisecond;  // most processes are gone by then
constexpr int64_t kShortestPeriod = 250 * kMillisecond;
constexpr int64_t kPeriodForEachThread = 2 * kMillisecond;
constexpr int64_t kSearchPeriodForEachThread = kMillisecond / 2;
// A thread with a clock may run for this long, and two intervals, before its first sample has to come.
constexpr int64_t kLongestTimeToSample = 60 * kMillisecond;

class Census : public Source {
 public:
  using Source::Source;

  void poll(int64_t now) override;
  void end_thread(LiveThread& thread) override { cpu_times_.erase(&thread); }
  void follow_state() override {
    next_ = 0;
    cpu_times_.clear();
  }

 private:
  void find_new_threads(int64_t now);
  void check_thread(LiveThread& thread, int64_t now);
  void read_runtime_name(LiveThread& thread);
  LiveThread* add_listed(pid_t tid, int64_t now);

  PerThread<int64_t> cpu_times_;  // at the last census
  int64_t last_ = 0;
  int64_t next_ = 0;
  int64_t next_search_ = 0;
};

// Null if it is ending. Such a thread is still listed, and may have been retired already.
LiveThread* Census::add_listed(pid_t tid, int64_t now) {
  if (proc::thread_stat(process_.pid(), tid).is_ending) return nullptr;
  const auto own_tid = process_.own_pid == process_.pid() ? tid : proc::own_id(process_.pid(), tid);
  return own_tid ? &process_.thread(*own_tid, now) : nullptr;
}

// Without the library or perf, nothing tells of a new thread, and it has no samples until it is found.
void Census::find_new_threads(int64_t now) {
  if (now < next_search_) return;
  const auto is_alive = [](const auto& entry) { return entry.second.info->end == 0; };
  const size_t known = std::ranges::count_if(process_.threads, is_alive);
  if (proc::thread_count(process_.pid()) <= known) return;
  next_search_ = now + kSearchPeriodForEachThread * std::ssize(process_.threads);
  for (const pid_t tid : proc::threads(process_.pid())) {
    if (process_.find_thread(tid) != nullptr) continue;
    if (LiveThread* thread = add_listed(tid, now)) process_.read_name(*thread);
  }
}

void Census::check_thread(LiveThread& thread, int64_t now) {
  const auto counts = thread.scheduler_counts();
  if (!counts) return;
  const auto [before, is_new] = cpu_times_.try_emplace(&thread, counts->running);
  const int64_t ran = counts->running - std::exchange(before->second, counts->running);
  if (is_new || ran != 0) process_.read_name(thread);
  if (is_new && !thread.is_wanted) read_runtime_name(thread);
  const int64_t least =
      thread.has_clock ? kLongestTimeToSample + 2 * context_.settings.interval : kMillisecond;
  if (thread.last_sampled > last_ || !thread.is_wanted || ran < least) return;

  context_.count_as_unsampled(thread, now);
}

// A runtime's name comes with a stack. No other source takes one of a blocked thread that GYRE_THREADS leaves
// out, though that name may let it in.
void Census::read_runtime_name(LiveThread& thread) {
  const auto call = blocked_call(process_.pid(), thread.info->tid);
  WalkedStack stack;
  if (call && call->pc != 0) take_blocked_stack(process_, thread, *call, stack);
}

void Census::poll(int64_t now) {
  if (next_ == 0) next_ = now + kFirstDelay;
  if (process_.is_leaving()) return;
  if (process_.is_sampled_outside) find_new_threads(now);
  if (now < next_) return;
  next_ = now + std::max<int64_t>(kShortestPeriod, kPeriodForEachThread * std::ssize(process_.threads));
  const std::vector<pid_t> alive = proc::threads(process_.pid());
  if (alive.empty()) return;

  absl::flat_hash_map<pid_t, LiveThread*> known;
  for (auto& [own_tid, thread] : process_.threads) known[thread.info->tid] = &thread;
  for (const pid_t tid : alive) {
    auto entry = known.extract(tid);
    if (entry.empty()) {
      if (LiveThread* thread = add_listed(tid, now)) check_thread(*thread, now);
    } else if (entry.mapped()->info->end == 0) {
      check_thread(*entry.mapped(), now);
    }
  }
  // A listing can miss a thread while others come and go, so ask after each.
  for (const auto& [tid, thread] : known) {
    if (thread->info->end == 0 && !thread->scheduler_counts() && tgkill(process_.pid(), tid, 0) != 0) {
      thread->info->end = std::max(thread->last_seen, thread->info->start);
    }
  }
  last_ = now;
}

}  // namespace

std::shared_ptr<Source> make_census(SourceContext& context, std::shared_ptr<LiveProcess> process) {
  return std::make_shared<Census>(context, std::move(process));
}

}  // namespace gyre::collector
