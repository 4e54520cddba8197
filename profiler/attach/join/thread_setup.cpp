#include "profiler/attach/join/thread_setup.h"

#include <unistd.h>

#include <algorithm>

#include "platform/signal_safe/clock.h"

namespace gyre::attach {

using buffer::ArrivingThread;
using clock::kMillisecond;

void ThreadSetup::add(const SurveyedThread& thread, ArrivingThread::Status status) {
  threads_.push_back(thread.tid);
  if (status == ArrivingThread::kByProxy) by_proxy_.push_back({thread.own_id, status});
  if (status == ArrivingThread::kToStop) to_stop_.push_back(thread);
}

void ThreadSetup::run(pid_t owner) {
  constexpr int kMostAttempts = 8;
  // A thread that is set up by proxy needs another thread to make the call. For kHarmlessTime only a thread
  // that a stop costs nothing is used for that, and after it a costlier one too.
  constexpr int64_t kHarmlessTime = 100 * kMillisecond, kTimeout = 5 * clock::kSecond;
  std::ranges::stable_partition(to_stop_,
                                [](const auto& thread) { return thread.cost == StopCost::kRunning; });
  for (int attempt = 0; !set_up_waiting() && attempt < kMostAttempts; ++attempt) usleep(100 << attempt);
  const int64_t start = clock::now();
  for (int64_t waited = 0; !by_proxy_.empty() && waited < kTimeout && !is_done();
       waited = clock::now() - start) {
    const StopCost tolerated = waited < kHarmlessTime ? StopCost::kRunning : StopCost::kSplitTransfer;
    with_any_stopped(tolerated, [&](StoppedThread& stopped) { return call_setup(stopped); });
    usleep(200);
  }
  if (!finish()) continue_in_background(owner);
}

bool ThreadSetup::is_done() const {
  const Target& target = stopper_.target();
  if (std::ranges::all_of(threads_, [&](pid_t tid) { return stopper_.is_in_new_sandbox(tid); })) return true;
  if (to_stop_.empty() && by_proxy_.empty() && !stopper_.has_area()) return true;
  return !target.is_current(target.reader()) &&
         std::ranges::none_of(threads_, [&](pid_t tid) { return target.is_current(tid); });
}

// Sets up each waiting thread that can now be stopped at no cost. Returns false if one of those was not at a
// safe moment, and so is worth another try soon.
bool ThreadSetup::set_up_waiting() {
  bool were_ready = true;
  std::erase_if(to_stop_, [&](const SurveyedThread& thread) {
    if (stopper_.is_in_new_sandbox(thread.tid)) return true;
    const StopCost cost = stopper_.costs().of(thread.tid);
    if (cost > StopCost::kRunning) return cost == StopCost::kEnded;
    const bool is_set_up = set_up(thread);
    were_ready &= is_set_up;
    return is_set_up;
  });
  return were_ready;
}

bool ThreadSetup::set_up(const SurveyedThread& thread) {
  return stopper_.while_stopped(thread.tid, [&](StoppedThread& stopped) {
    if (safe_moment_.is_known_to_libc(stopped.thread())) return call_setup(stopped);
    if (thread.looks_ready) by_proxy_.push_back({thread.own_id, ArrivingThread::kByProxy});
    return true;
  });
}

// Makes the stopped thread call libgyre.so's setup function. That sets up the thread itself, and starts the
// clocks of as many threads in `by_proxy_` as it has time for.
bool ThreadSetup::call_setup(StoppedThread& stopped) {
  Script script;
  const Script::Place list = script.add<ArrivingThread>(by_proxy_);
  const Script::Word error = script.call(setup_function_, {script.mask_address(), list, by_proxy_.size()});
  if (!safe_moment_.obstacle_to_handler(stopped.thread()).empty() || !stopped.run(script) ||
      script.int_result(error) != 0) {
    return false;
  }
  by_proxy_ = script.get<ArrivingThread>(list, by_proxy_.size());
  std::erase_if(by_proxy_, [](const ArrivingThread& other) { return other.status == ArrivingThread::kDone; });
  return true;
}

bool ThreadSetup::with_any_stopped(StopCost tolerated, const std::function<bool(StoppedThread&)>& use) {
  for (const StopCost most : {StopCost::kRunning, tolerated}) {
    for (pid_t& tid : threads_) {
      if (stopper_.costs().of(tid) > most || !stopper_.while_stopped(tid, use)) continue;
      std::swap(tid, threads_.front());
      return true;
    }
  }
  return false;
}

// Uses any thread that a stop costs nothing to finish the proxy work and unmap the script area. Returns
// whether nothing is left to do.
bool ThreadSetup::finish() {
  if (!by_proxy_.empty() || stopper_.has_area()) {
    with_any_stopped(StopCost::kRunning, [&](StoppedThread& stopped) {
      if (!safe_moment_.obstacle_to_handler(stopped.thread()).empty()) return false;
      // The setup call also postpones a sleeping thread's next clock tick. A tick on its way back into the
      // interrupted system call would make that call fail with EINTR.
      if (!by_proxy_.empty() || stopped.thread().registers().is_interrupted_call()) call_setup(stopped);
      stopped.unmap_area();
      return !stopper_.has_area();
    });
  }
  return is_done();
}

// Forks a background process that polls the remaining threads and sets each up when it wakes. It naps nine
// times as long as each pass took, so it uses a tenth of a CPU at most.
void ThreadSetup::continue_in_background(pid_t owner) {
  constexpr int64_t kShortestNap = 4 * kMillisecond;
  if (fork() != 0) return;
  close_range(0, ~0U, 0);
  try {
    for (bool is_over = false; !is_over;) {
      const int64_t start = clock::thread_cpu_time();
      set_up_waiting();
      if (finish()) break;
      usleep(std::max(kShortestNap, 9 * (clock::thread_cpu_time() - start)) / clock::kMicrosecond);
      is_over = proc::has_ended(proc::thread_stat(owner, owner).state);
    }
  } catch (const std::exception&) {
    _exit(1);  // tracing has failed, for example because a debugger has attached
  }
  _exit(0);
}

}  // namespace gyre::attach
