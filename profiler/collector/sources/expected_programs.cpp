#include "profiler/collector/sources/expected_programs.h"

#include <algorithm>

#include "platform/process/proc.h"
#include "platform/signal_safe/clock.h"

namespace gyre::collector {
namespace {

constexpr int64_t kUsualStartUp = 250 * clock::kMillisecond;
constexpr int64_t kLongestStartUp = 10 * clock::kSecond;

}  // namespace

// A hello from before `since` is of the process's earlier program.
void ExpectedPrograms::expect(pid_t pid, int64_t since, int64_t now) {
  const auto hello = last_hellos_.find(pid);
  if (hello == last_hellos_.end() || hello->second.time < since) expected_.insert({pid, {since, now}});
}

void ExpectedPrograms::note_program(pid_t pid, pid_t parent, int64_t time, int64_t now) {
  note_hello(pid, time, now);
  note_hello(static_cast<pid_t>(0U - parent), time, now);
}

void ExpectedPrograms::note_hello(pid_t pid, int64_t time, int64_t now) {
  Event& last = last_hellos_[pid];
  last = {std::max(last.time, time), now};
  cancel(pid, time);
}

void ExpectedPrograms::cancel(pid_t pid, int64_t time) {
  for (auto [program, end] = expected_.equal_range(pid); program != end;)
    program = time >= program->second.time ? expected_.erase(program) : std::next(program);
}

void ExpectedPrograms::give_up_on_overdue(History& history, int64_t now) {
  if (now < next_sweep_) return;
  next_sweep_ = now + clock::kSecond;
  const auto is_old = [&](const auto& entry) { return now - entry.second.learned > kLongestStartUp; };
  for (const auto& entry : expected_) {
    if (is_old(entry)) history.add_loss(Loss::kProcessesNotSampled, 1, entry.second.time);
  }
  std::erase_if(expected_, is_old);
  std::erase_if(last_hellos_, is_old);
}

uint64_t ExpectedPrograms::count_missing(const Window& window) const {
  return std::ranges::count_if(expected_, [&](const auto& entry) {
    const auto& [pid, program] = entry;
    return program.time >= window.from && program.time <= window.to &&
           (window.to - program.time > kUsualStartUp || pid < 0 || proc::thread_stat(pid, pid).is_ending);
  });
}

}  // namespace gyre::collector
