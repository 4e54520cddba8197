#pragma once

#include <absl/container/node_hash_map.h>

#include <span>

#include "profiler/collector/resolver/cpu_periods.h"

namespace gyre::collector {

// Makes the CPU time of a snapshot add up to the kernel's count, for each program of each process. What the
// samples lack becomes gaps, under the threads that used it. Where they stand for too much they are scaled
// down.
//
// A thread that lives for less than a tick is sampled by chance, and its one sample then stands for a whole
// tick. That is right on average, so within a process such excess is set against the other threads' gaps
// first.
//
// A file has rows of one interval. What is left over from one process goes to the next of its name, so that a
// thousand processes of 0.4 intervals have 400 rows.
class CpuBalance {
 public:
  // An amount of CPU time, and how it is shown.
  struct Rows {
    int64_t cpu_time = 0;
    int64_t intervals = 0;
  };
  struct GapRows : Shortfall {
    Rows rows = {};
  };
  struct Thread {
    bool has_gap_rows() const;

    int64_t start = 0;               // early enough for its start-up
    int64_t sampled = 0;             // what its samples stand for, as they were taken
    int64_t kept = 0;                // and as they are to
    std::optional<Rows> rows = {};   // of all its samples, if they are too few to round by themselves
    std::vector<GapRows> gaps = {};  // in order of time
  };
  struct Process {
    int64_t cpu_time = 0;
    bool is_only_a_prelude =
        false;  // it came before an exec, and its time is now the next program's start-up
  };

  CpuBalance(const Snapshot& snapshot, int64_t interval);

  const Thread& of(const Snapshot::Thread& thread) const { return threads_.at(&thread); }
  Process of(const Snapshot::Process& process) const {
    return processes_.contains(&process) ? processes_.at(&process) : Process();
  }
  // The part of a CPU sample that lies in the window.
  int64_t duration_of(const Span& span, const ThreadInfo& thread) const;
  // Gaps are thinned if they would make too many rows.
  int64_t samples_of(const GapRows& gap) const;

 private:
  template <class Visit>
  void for_each_sample(const Snapshot::Thread& thread, Visit visit) const;
  void balance_thread(const Snapshot::Thread& source);
  // Returns the CPU time of the samples after the process's last reading.
  int64_t balance_process(const Snapshot::Process& process, int64_t sampled_before_exec);
  void fold_prelude(const Snapshot::Process& prelude, const Snapshot::Process& next);
  void round_to_rows(const Snapshot& snapshot);

  const Window window_;
  const int64_t interval_;
  const int64_t step_;  // the most CPU time that passes between two samples
  absl::node_hash_map<const Snapshot::Thread*, Thread> threads_;
  absl::node_hash_map<const Snapshot::Process*, Process> processes_;
  int64_t gap_intervals_ = 0;
};

// Applies the balance to one thread's spans, as they come in order of time.
class BalancedSpans {
 public:
  explicit BalancedSpans(const CpuBalance::Thread& balance) : balance_(balance), gaps_left_(balance.gaps) {}

  // The gaps that come before `time`, and have not been taken yet.
  std::span<const CpuBalance::GapRows> take_gaps(int64_t time);
  CpuBalance::Rows scale(CpuBalance::Rows sample);

 private:
  const CpuBalance::Thread& balance_;
  std::span<const CpuBalance::GapRows> gaps_left_;
  CpuBalance::Rows taken_, given_;
};

}  // namespace gyre::collector
