#include "profiler/collector/resolver/cpu_balance.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <thread>

#include "platform/process/process_stat.h"
#include "platform/signal_safe/clock.h"
#include "profiler/collector/resolver/allocation_events.h"

namespace gyre::collector {
namespace {

using GapRows = CpuBalance::GapRows;

// A thread that has gone without samples for so many steps at once was not just between two.
constexpr int64_t kStepsWhenMissing = 10;
// A program with no samples and less CPU time than this, which then executes another, is not listed.
constexpr int64_t kLongestPrelude = 10 * clock::kMillisecond;
// The samples of a thread that has so many intervals are rounded by themselves.
constexpr int64_t kManyIntervals = 16;
constexpr int64_t kGapSampleBudget = 2'000'000;

// `amount` times `kept / whole`, to the nearest.
int64_t part_of(int64_t amount, int64_t kept, int64_t whole) {
  return whole <= 0 ? 0 : static_cast<int64_t>((__int128{amount} * kept + whole / 2) / whole);
}

std::vector<CpuUse> uses_of(const Snapshot::Thread& thread, std::vector<CpuUse> Track::*list) {
  std::vector<CpuUse> uses;
  for (const auto& [segment, track] : thread.parts)
    uses.insert(uses.end(), (track->*list).begin(), (track->*list).end());
  return uses;
}

// Such a gap may be made up for by the first sample of another thread.
bool is_by_chance(const Shortfall& shortfall) { return shortfall.gap == Gap::kBetweenSamples; }

bool has_events(const Snapshot::Process& process) {
  return std::ranges::any_of(process.threads, [](const Snapshot::Thread& thread) {
    return std::ranges::any_of(thread.parts, [](const Snapshot::Part& part) {
      return !part.track->spans.empty() || !part.track->markers.empty();
    });
  });
}

}  // namespace

bool CpuBalance::Thread::has_gap_rows() const {
  return std::ranges::any_of(gaps, [](const GapRows& gap) { return gap.rows.intervals > 0; });
}

CpuBalance::CpuBalance(const Snapshot& snapshot, int64_t interval)
    : window_(snapshot.window), interval_(interval), step_(std::max(interval, clock::tick())) {
  // For each pid, the last program that has executed another.
  absl::flat_hash_map<pid_t, std::pair<const Snapshot::Process*, int64_t>> replaced;
  for (const Snapshot::Process& process : snapshot.processes) {
    const auto earlier = replaced.extract(process.info.pid);
    const int64_t unread = balance_process(process, earlier ? earlier.mapped().second : 0);
    if (earlier) fold_prelude(*earlier.mapped().first, process);
    if (process.info.replaced) replaced[process.info.pid] = {&process, unread};
  }
  round_to_rows(snapshot);
}

// A long system call is sampled when it ends, and may have begun before the window.
int64_t CpuBalance::duration_of(const Span& span, const ThreadInfo& thread) const {
  if (thread.start >= window_.from) return span.duration;
  return std::min(span.duration, std::max<int64_t>(span.time - window_.from, 0) + step_);
}

template <class Visit>
void CpuBalance::for_each_sample(const Snapshot::Thread& thread, Visit visit) const {
  for (const auto& [segment, track] : thread.parts) {
    for (const Span& span : track->spans) {
      if (!span.is_wait() && window_.holds(span.time)) visit(span.time, duration_of(span, thread.info));
    }
  }
}

void CpuBalance::balance_thread(const Snapshot::Thread& source) {
  Thread& thread = threads_[&source];
  thread.start = source.info.start;
  CpuPeriods periods(uses_of(source, &Track::thread_cpu), window_, 1);
  for_each_sample(source, [&](int64_t time, int64_t duration) {
    periods.explain(time, duration);
    thread.sampled += duration;
  });
  thread.kept = std::min(thread.sampled, periods.counted() + step_);

  // Sampling from outside misses the time in the kernel, and the last part of an interval.
  const int64_t missing = periods.counted() - thread.sampled;
  const int64_t in_kernel =
      std::clamp<int64_t>(missing - interval_, 0, periods.in_kernel() + proc::Stat::kPrecision);
  for (Shortfall shortfall : periods.shortfalls()) {
    if (shortfall.gap == Gap::kKernel) {
      const int64_t amount = part_of(shortfall.amount, in_kernel, missing);
      thread.gaps.push_back({{shortfall.time, amount, Gap::kKernel}});
      shortfall = {shortfall.time, shortfall.amount - amount, Gap::kBetweenSamples};
    }
    if (is_by_chance(shortfall) && shortfall.amount > kStepsWhenMissing * step_)
      shortfall.gap = Gap::kSamplesMissing;
    thread.gaps.push_back({shortfall});
  }
}

int64_t CpuBalance::balance_process(const Snapshot::Process& process, int64_t sampled_before_exec) {
  Process& balance = processes_[&process];
  if (process.threads.empty()) return 0;
  static const int64_t cpus = std::thread::hardware_concurrency();
  const int64_t width = std::min(std::ssize(process.threads), cpus);
  CpuPeriods periods(uses_of(process.threads.front(), &Track::process_cpu), window_, width);
  // Where no reading was taken at the exec, the clock's next one includes the earlier program's last samples.
  periods.explain_first(sampled_before_exec);

  int64_t certain = 0, by_chance = 0;
  for (const Snapshot::Thread& source : process.threads) {
    balance_thread(source);
    const Thread& thread = of(source);
    for_each_sample(source, [&](int64_t time, int64_t duration) {
      periods.explain(
          time, thread.kept == thread.sampled ? duration : part_of(duration, thread.kept, thread.sampled));
    });
    certain += thread.kept;
    for (const GapRows& gap : thread.gaps) {
      (is_by_chance(gap) ? by_chance : certain) += gap.amount;
      if (!is_by_chance(gap)) periods.explain(gap.time, gap.amount);
    }
  }
  if (periods.is_empty()) {
    balance.cpu_time = certain + by_chance;
    return 0;
  }
  balance.cpu_time = std::max<int64_t>(periods.counted() - sampled_before_exec, 0);

  // The threads' own gaps tell who used what the process lacks. The main thread gets the rest.
  const std::vector<Shortfall> shortfalls = periods.shortfalls();
  const auto is_at_an_end = [](const Shortfall& one) {
    return one.gap == Gap::kStartUp || one.gap == Gap::kExit;
  };
  int64_t lacking = 0;
  for (const Shortfall& shortfall : shortfalls) lacking += is_at_an_end(shortfall) ? 0 : shortfall.amount;
  const int64_t placed = std::min(lacking, by_chance);
  const int64_t kept = std::min(certain, balance.cpu_time);
  for (const Snapshot::Thread& source : process.threads) {
    Thread& thread = threads_[&source];
    thread.kept = part_of(thread.kept, kept, certain);
    for (GapRows& gap : thread.gaps)
      gap.amount =
          is_by_chance(gap) ? part_of(gap.amount, placed, by_chance) : part_of(gap.amount, kept, certain);
  }
  Thread& main_thread = threads_[&process.threads.front()];
  for (Shortfall shortfall : shortfalls) {
    if (!is_at_an_end(shortfall)) shortfall.amount = part_of(shortfall.amount, lacking - placed, lacking);
    if (shortfall.gap == Gap::kStartUp)
      main_thread.start = std::min(main_thread.start, shortfall.time - shortfall.amount);
    main_thread.gaps.push_back({shortfall});
  }
  return periods.after_last_reading();
}

// Between a fork and its exec there is seldom anything to see.
void CpuBalance::fold_prelude(const Snapshot::Process& prelude, const Snapshot::Process& next) {
  Process& balance = processes_[&prelude];
  if (balance.cpu_time >= kLongestPrelude || has_events(prelude) || has_allocations(prelude.info)) return;
  if (prelude.threads.empty() || next.threads.empty()) return;
  for (const Snapshot::Thread& source : prelude.threads) threads_[&source].gaps.clear();
  Thread& main_thread = threads_[&next.threads.front()];
  main_thread.gaps.push_back({{main_thread.start, balance.cpu_time, Gap::kStartUp}});
  main_thread.start = std::min(main_thread.start - balance.cpu_time, of(prelude.threads.front()).start);
  processes_[&next].cpu_time += std::exchange(balance.cpu_time, 0);
  balance.is_only_a_prelude = true;
}

void CpuBalance::round_to_rows(const Snapshot& snapshot) {
  struct Item {
    std::string_view program;
    int kind;  // a Gap, or -1 for samples
    int64_t amount;
    Rows* rows;
  };
  std::vector<Item> items;
  for (const Snapshot::Process& process : snapshot.processes) {
    for (const Snapshot::Thread& source : process.threads) {
      Thread& thread = threads_[&source];
      if (thread.sampled > 0 && thread.kept < kManyIntervals * interval_)
        items.push_back({process.info.name, -1, thread.kept, &thread.rows.emplace()});
      std::erase_if(thread.gaps, [](const GapRows& gap) { return gap.amount <= 0; });
      std::ranges::stable_sort(thread.gaps, {}, &GapRows::time);
      for (GapRows& gap : thread.gaps)
        items.push_back({process.info.name, static_cast<int>(gap.gap), gap.amount, &gap.rows});
    }
  }
  std::ranges::stable_sort(items, {}, [](const Item& item) { return std::pair(item.program, item.kind); });

  int64_t carried = interval_ / 2;
  int64_t unwritten = 0;
  Rows* last = nullptr;
  for (const Item& item : items) {
    carried += item.amount;
    unwritten += item.amount;
    if (carried < interval_) continue;
    *item.rows = {std::exchange(unwritten, 0), carried / interval_};
    carried %= interval_;
    last = item.rows;
    gap_intervals_ += item.kind < 0 ? 0 : item.rows->intervals;
  }
  if (last != nullptr) last->cpu_time += unwritten;
}

int64_t CpuBalance::samples_of(const GapRows& gap) const {
  if (gap_intervals_ <= kGapSampleBudget) return gap.rows.intervals;
  return std::max<int64_t>(part_of(gap.rows.intervals, kGapSampleBudget, gap_intervals_), 1);
}

std::span<const GapRows> BalancedSpans::take_gaps(int64_t time) {
  const size_t count =
      std::ranges::find_if(gaps_left_, [&](const GapRows& gap) { return gap.time >= time; }) -
      gaps_left_.begin();
  return std::exchange(gaps_left_, gaps_left_.subspan(count)).first(count);
}

CpuBalance::Rows BalancedSpans::scale(CpuBalance::Rows sample) {
  taken_.cpu_time += sample.cpu_time;
  taken_.intervals += sample.intervals;
  CpuBalance::Rows due{part_of(taken_.cpu_time, balance_.kept, balance_.sampled),
                       part_of(taken_.intervals, balance_.kept, balance_.sampled)};
  if (const auto& all = balance_.rows) {
    due.intervals = std::min(part_of(taken_.cpu_time, all->intervals, balance_.sampled), all->intervals);
    // CPU time that follows the last row would be in none.
    due.cpu_time = due.intervals == all->intervals
                       ? all->cpu_time
                       : part_of(taken_.cpu_time, all->cpu_time, balance_.sampled);
  }
  const CpuBalance::Rows before = std::exchange(given_, due);
  return {due.cpu_time - before.cpu_time, due.intervals - before.intervals};
}

}  // namespace gyre::collector
