#include "profiler/collector/resolver/process_facts.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sys/wait.h>

namespace gyre::collector {

std::string unique_id(pid_t id, absl::flat_hash_map<pid_t, int>& uses) {
  const int earlier = uses[id]++;
  return earlier == 0 ? std::to_string(id) : fmt::format("{}.{}", id, earlier);
}

model::Process ProcessFacts::describe(const Snapshot::Process& process, const CpuBalance& balance) {
  const ProcessInfo& info = process.info;
  model::Process facts{info.name, unique_id(info.pid, uses_)};
  if (const auto earlier = latest_.find(info.pid); earlier != latest_.end() && earlier->second.was_replaced) {
    facts.parent = earlier->second.parent;
  } else if (info.parent > 0) {
    const auto parent = latest_.find(info.parent);
    facts.parent = parent != latest_.end() ? parent->second.id : std::to_string(info.parent);
  }
  latest_[info.pid] = {facts.pid, facts.parent, info.replaced};

  if (info.command != nullptr) {
    facts.command = absl::StrSplit(*info.command, absl::ByChar('\0'));
    facts.command.pop_back();  // what follows the last null
  }
  facts.title = info.title;
  const bool has_ended = info.end != 0 && info.end <= window_.to;
  if (const std::optional<int> status = info.wait_status; status && has_ended) {
    if (WIFEXITED(*status)) facts.exit_code = WEXITSTATUS(*status);
    if (WIFSIGNALED(*status)) facts.exit_signal = WTERMSIG(*status);
  }
  facts.cpu_ms = balance.of(process).cpu_time / 1e6;
  const int64_t start =
      process.threads.empty() ? info.start : std::min(info.start, balance.of(process.threads.front()).start);
  // The first process's start-up may be older than the recording.
  const int64_t from = info.start >= window_.from ? start : window_.from;
  facts.wall_ms = std::max<int64_t>((has_ended ? info.end : window_.to) - from, 0) / 1e6;
  return facts;
}

}  // namespace gyre::collector
