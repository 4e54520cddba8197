#include "profiler/attach/arming.h"

#include <unistd.h>

#include <algorithm>

#include "platform/signal_safe/clock.h"

namespace gyre::attach {

using buffer::ArrivingThread;

void Arming::add(const SurveyedThread& thread, ArrivingThread::Status status) {
  threads_.push_back(thread.tid);
  if (status == ArrivingThread::kToAdopt) to_adopt_.push_back({thread.own_id, status});
  if (status == ArrivingThread::kToVisit) to_visit_.push_back(thread);
}

void Arming::run(pid_t owner) {
  constexpr int kMostAttempts = 8;
  constexpr int64_t kPatienceForHarmless = 100 * clock::kMillisecond;
  constexpr int64_t kPatience = 5 * clock::kSecond;
  std::ranges::stable_partition(to_visit_,
                                [](const auto& thread) { return thread.cost == StopCost::kRunning; });
  for (int attempt = 0; !visit_waiting() && attempt < kMostAttempts; ++attempt) usleep(100 << attempt);
  const int64_t start = clock::now();
  for (int64_t waited = 0; !to_adopt_.empty() && waited < kPatience && !is_done();
       waited = clock::now() - start) {
    const StopCost tolerated = waited < kPatienceForHarmless ? StopCost::kRunning : StopCost::kSplitTransfer;
    borrow_any(tolerated, [&](BorrowedThread& borrowed) { return settle(borrowed); });
    usleep(200);
  }
  if (!tidy_up()) stay_behind(owner);
}

bool Arming::is_done() const {
  const Target& target = borrower_.target();
  if (std::ranges::all_of(threads_, [&](pid_t tid) { return borrower_.is_in_new_sandbox(tid); })) return true;
  if (to_visit_.empty() && to_adopt_.empty() && !borrower_.has_area()) return true;
  return !target.is_current(target.reader()) &&
         std::ranges::none_of(threads_, [&](pid_t tid) { return target.is_current(tid); });
}

// False if a thread that could be stopped was not ready.
bool Arming::visit_waiting() {
  bool were_ready = true;
  std::erase_if(to_visit_, [&](const SurveyedThread& thread) {
    if (borrower_.is_in_new_sandbox(thread.tid)) return true;
    const StopCost cost = borrower_.costs().of(thread.tid);
    if (cost > StopCost::kRunning) return cost == StopCost::kEnded;
    const bool is_visited = visit(thread);
    were_ready &= is_visited;
    return is_visited;
  });
  return were_ready;
}

bool Arming::visit(const SurveyedThread& thread) {
  return borrower_.borrow(thread.tid, [&](BorrowedThread& borrowed) {
    if (safe_moment_.is_known_to_libc(borrowed.thread())) return settle(borrowed);
    if (thread.looks_ready) to_adopt_.push_back({thread.own_id, ArrivingThread::kToAdopt});
    return true;
  });
}

// Has the thread set itself up, and adopt some others.
bool Arming::settle(BorrowedThread& borrowed) {
  Script script;
  const Script::Place list = script.add<ArrivingThread>(to_adopt_);
  const Script::Word error = script.call(settle_function_, {script.mask_address(), list, to_adopt_.size()});
  if (!safe_moment_.obstacle_to_handler(borrowed.thread()).empty() || !borrowed.run(script) ||
      script.int_result(error) != 0) {
    return false;
  }
  to_adopt_ = script.get<ArrivingThread>(list, to_adopt_.size());
  std::erase_if(to_adopt_, [](const ArrivingThread& other) { return other.status == ArrivingThread::kDone; });
  return true;
}

bool Arming::borrow_any(StopCost tolerated, const std::function<bool(BorrowedThread&)>& use) {
  for (const StopCost most : {StopCost::kRunning, tolerated}) {
    for (pid_t& tid : threads_) {
      if (borrower_.costs().of(tid) > most || !borrower_.borrow(tid, use)) continue;
      std::swap(tid, threads_.front());
      return true;
    }
  }
  return false;
}

// Returns whether all is done.
bool Arming::tidy_up() {
  if (!to_adopt_.empty() || borrower_.has_area()) {
    borrow_any(StopCost::kRunning, [&](BorrowedThread& borrowed) {
      if (!safe_moment_.obstacle_to_handler(borrowed.thread()).empty()) return false;
      // That also puts off a sleeper's next tick, which must not come on its way back into the call.
      if (!to_adopt_.empty() || borrowed.thread().registers().is_interrupted_call()) settle(borrowed);
      borrowed.unmap_area();
      return true;
    });
  }
  return is_done();
}

// It looks at the threads again and again, for a tenth of its time at most.
void Arming::stay_behind(pid_t owner) {
  constexpr int64_t kShortestNap = 4 * clock::kMillisecond;
  if (fork() != 0) return;
  close_range(0, ~0U, 0);
  try {
    for (bool is_over = false; !is_over;) {
      const int64_t start = clock::thread_cpu_time();
      visit_waiting();
      if (tidy_up()) break;
      usleep(std::max(kShortestNap, 9 * (clock::thread_cpu_time() - start)) / clock::kMicrosecond);
      is_over = proc::has_ended(proc::thread_state(owner, owner));
    }
  } catch (const std::exception&) {
    _exit(1);  // a debugger has come, say
  }
  _exit(0);
}

}  // namespace gyre::attach
