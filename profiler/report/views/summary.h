// The figures of the text report. Each list has its largest entries first.
#pragma once

#include <array>
#include <map>

#include "profiler/report/selection/selection.h"
#include "profiler/report/views/locks.h"
#include "profiler/report/views/markers.h"
#include "profiler/report/views/process_summary.h"

namespace gyre::report {

struct FunctionSummary {
  const model::Function* function;
  double self, total;
};

struct LineSummary {
  const model::Function* function;
  uint32_t line;
  double self;
};

struct ThreadSummary {
  const model::Thread* thread;
  const model::Process* process;
  double value;
};

// Threads of one name that waited in one place, for one thing.
struct WaitSummary {
  std::string_view thread;
  std::string_view kind;
  std::string_view function;
  std::string_view caller;   // the nearest that belongs to the program itself
  std::string_view subject;  // empty if it is not known
  bool is_idle;
  double milliseconds;
};

struct Blocks {
  double bytes = 0, count = 0;
};

constexpr std::array kMemoryMetrics{kAllocated, kLive, kPeak};
// An entry for each of those.
using MemoryUse = std::array<Blocks, kMemoryMetrics.size()>;

struct MemoryStack {
  std::vector<std::string_view> functions;  // the allocating one first
  MemoryUse use;
  std::string line = {};  // at which that allocates, as "cache.cpp:12", if stacks are told apart by it
};

struct Summary {
  double total = 0;  // in the metric's unit, as are all values below that name none
  double count = 0;
  std::vector<FunctionSummary> functions;
  std::vector<LineSummary> lines;
  std::vector<ThreadSummary> threads;
  ProcessTables processes;
  std::vector<WaitSummary> waits;
  Locks locks;
  Markers markers;
  MemoryUse memory;
  std::vector<MemoryStack> memory_stacks;
  std::map<std::string, double> losses;
  std::vector<std::string> notes;
};

struct SummaryOptions {
  Metric metric = kSamples;
  bool by_total = false;  // the order of the functions
  size_t memory_stacks = 10;
  size_t marker_names = SIZE_MAX;
  bool whole_lock_stacks = true;
  model::OwnRules rules = {};  // for the callers of waits
  const Folding* of_functions = nullptr;
  const Folding* of_details = nullptr;  // lines, and the stacks of allocations and locks
  bool memory_by_line = false;
};

Summary summarize(const Selection& selection, const SummaryOptions& options);

}  // namespace gyre::report
