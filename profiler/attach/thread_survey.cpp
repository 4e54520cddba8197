#include "profiler/attach/thread_survey.h"

#include <algorithm>
#include <csignal>

#include "platform/signal_safe/signal_mask.h"

namespace gyre::attach {
namespace {

// /proc then shows the call's mask, and not the thread's.
bool has_mask_of_its_own(const BlockedCall& call) {
  switch (call.number) {
    case SYS_rt_sigtimedwait:
    case SYS_rt_sigsuspend:
      return true;
    case SYS_ppoll:
      return call.arguments[3] != 0;
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
      return call.arguments[4] != 0;
    case SYS_pselect6:
      return call.arguments[5] != 0;
    default:
      return false;
  }
}

// The bounds are known only of a stack that has a mapping to itself, with a guard below.
bool has_roomy_stack(const Target& target, uint64_t sp) {
  constexpr uint64_t kRoomy = 128 << 10;
  const proc::Mapping* stack = proc::find_mapping(target.mappings(), sp);
  if (stack == nullptr) return false;
  const proc::Mapping* below = proc::find_mapping(target.mappings(), stack->start - 1);
  return stack->path == "[stack]" || (below != nullptr && !below->readable && sp - stack->start >= kRoomy);
}

}  // namespace

std::vector<SurveyedThread> survey_threads(const Target& target, StopCosts& costs) {
  std::vector<SurveyedThread> threads;
  for (const pid_t tid : proc::threads(target.pid())) {
    const std::string status = proc::read(target.pid(), tid, "status").value_or("");
    const std::string_view state = proc::field(status, "State").value_or("X");
    if (state.starts_with('Z') || state.starts_with('X')) continue;
    const auto ids = proc::numbers(proc::field(status, "NSpid").value_or(""));
    const SignalMask mask = proc::bits_in(status, "SigBlk");
    const auto call = blocked_call(target.pid(), tid);
    const bool is_ready = call && (mask & signal_bit(SIGURG)) == 0 && !has_mask_of_its_own(*call) &&
                          has_roomy_stack(target, call->sp);
    threads.push_back(
        {tid, ids.empty() ? tid : static_cast<pid_t>(ids.back()), costs.of(tid, status, call), is_ready});
  }
  std::ranges::sort(threads, {}, &SurveyedThread::own_id);
  return threads;
}

}  // namespace gyre::attach
