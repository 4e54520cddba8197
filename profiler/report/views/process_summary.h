// The parts of the report that tell processes apart, and say what CPU time has no stack.
#pragma once

#include "profiler/model/gaps.h"
#include "profiler/report/output/json_output.h"
#include "profiler/report/output/page.h"

namespace gyre::report {

// One program of one process. Its times are those of the whole files, whatever part of them is selected.
struct ProcessSummary {
  const model::Process* process;  // as the last file has it
  double cpu_ms = 0;
  double wall_ms = 0;
  double value = 0;  // in the metric's unit, within the selection
};

// All the processes of one name.
struct ProgramSummary {
  std::string_view name;
  size_t processes = 0;
  double cpu_ms = 0;
  double wall_ms = 0;
  double value = 0;
};

// The lists are in order of CPU time, the largest first.
struct ProcessTables {
  std::vector<ProcessSummary> processes;
  std::vector<ProgramSummary> programs;
  int64_t selected_cpu_time = 0;
  model::GapTimes gaps = {};  // within that
};

ProcessTables summarize_processes(const Selection& selection, const std::vector<Weight>& weights);

void write_process_tables(Page& page, const ProcessTables& tables, size_t most_rows);
void write_process_tables(JsonOutput& json, const ProcessTables& tables, size_t most_rows);
// For the list of losses. Empty if no gap matters.
std::vector<std::string> describe_gaps(const ProcessTables& tables);

}  // namespace gyre::report
