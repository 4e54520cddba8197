#include "profiler/attach/inspect/thread_survey.h"

#include <algorithm>
#include <csignal>

#include "platform/signal_safe/signal_mask.h"

namespace gyre::attach {
namespace {

// Whether the call sets a temporary signal mask. /proc then shows that mask, and not the thread's lasting
// one.
bool has_temporary_mask(const BlockedCall& call) {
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

// Whether a signal handler would fit on the thread's current stack. A stack's size is known only if it is the
// main stack, or has a mapping of its own with a guard page below.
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
    const std::string status = proc::status(target.pid(), tid);
    if (proc::has_ended(proc::state_in(status))) continue;
    const auto ids = proc::numbers(proc::field(status, "NSpid").value_or(""));
    const SignalMask mask = proc::bits_in(status, "SigBlk");
    const auto call = blocked_call(target.pid(), tid);
    const bool is_ready = call && (mask & signal_bit(SIGURG)) == 0 && !has_temporary_mask(*call) &&
                          has_roomy_stack(target, call->sp);
    threads.push_back(
        {tid, ids.empty() ? tid : static_cast<pid_t>(ids.back()), costs.of(tid, status, call), is_ready});
  }
  std::ranges::sort(threads, {}, &SurveyedThread::own_id);
  return threads;
}

}  // namespace gyre::attach
