// The Locks table: for each lock, who waited for it, and what its holders were doing meanwhile.
#pragma once

#include "profiler/model/waits.h"
#include "profiler/report/output/json_output.h"
#include "profiler/report/output/page.h"

namespace gyre::report {

// All times are those of the waiters. Each list has its largest entries first.
struct LockSummary {
  struct Stack {
    std::vector<std::string_view> functions;  // innermost first
    double milliseconds;
    std::vector<std::string_view> threads;  // each name once
  };

  std::string_view name;
  double milliseconds = 0;
  std::vector<Stack> waiters, holders;
};

struct Locks {
  std::vector<LockSummary> locks;
  std::vector<model::Deadlock> deadlocks;
};

// The filter picks the waits. A holder is charged with those, whether or not it passes itself. Unless
// `whole_stacks`, stacks end where they enter system code, which merges those of a busy holder. So does a
// `folding`.
Locks summarize_locks(const Selection& selection, bool whole_stacks, const Folding* folding = nullptr);

void write_locks(Page& page, const Locks& locks, std::optional<size_t> top);
void write_locks(JsonOutput& json, const Profile& profile, const Locks& locks, size_t top);

}  // namespace gyre::report
