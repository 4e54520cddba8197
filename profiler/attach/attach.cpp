#include "profiler/attach/attach.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "platform/text.h"
#include "profiler/attach/arrival_script.h"
#include "profiler/attach/borrowed_thread.h"
#include "profiler/attach/safe_moment.h"

namespace gyre::attach {
namespace {

using buffer::Arrival;
using buffer::ArrivingThread;
using clock::kMillisecond;

constexpr int64_t kPatience = 5 * clock::kSecond;
// For so long, a thread that would come to no harm at all is waited for.
constexpr int64_t kPatienceForHarmless = 100 * kMillisecond;

std::string own_libunwind() {
  cpu::load_libunwind();
  for (const proc::Mapping& mapping : proc::mappings(getpid())) {
    if (mapping.path.find("/libunwind-") != std::string::npos) return mapping.path;
  }
  fail("cannot load libunwind-x86_64.so.8: install the package libunwind8");
}

// The attempts on one program. If the process runs another, they begin anew.
class Attachment {
 public:
  Attachment(const Target& target, const buffer::Invitation& invitation, const Libraries& libraries,
             Outcome& outcome)
      : target_(target),
        invitation_(invitation),
        libraries_(libraries),
        longest_pause_(outcome.longest_pause),
        filters_(check_seccomp(target_, longest_pause_)),
        safe_moment_(target_),
        ways_(Delivery::ways(target_, {libraries.gyre, libraries.unwind})) {}

  // Tries a few of the threads, of at most that cost. True once the process has joined.
  bool try_threads(SurveyedThread::Cost tolerated);
  std::string_view last_obstacle() const { return last_obstacle_; }

 private:
  bool try_thread(pid_t tid, ArrivalScript& arrival);
  bool has_joined(const ArrivalScript& arrival);
  void arm_remaining_threads(const std::vector<SurveyedThread>& threads, const ArrivalScript& arrival,
                             pid_t helper);
  bool visit(pid_t tid, uint64_t settle_function, std::vector<ArrivingThread>& others);

  const Target& target_;
  const buffer::Invitation& invitation_;
  const Libraries& libraries_;
  int64_t& longest_pause_;
  const Filters filters_;
  SafeMoment safe_moment_;
  std::vector<Delivery::Way> ways_;
  std::string_view last_obstacle_ = "in a system call that a stop would cut short";
  std::minstd_rand random_{std::random_device()()};
};

bool Attachment::try_threads(SurveyedThread::Cost tolerated) {
  constexpr size_t kTriedAtEachCost = 4;
  const std::vector<SurveyedThread> threads = survey_threads(target_);
  std::vector<SurveyedThread> shuffled = threads;
  std::ranges::shuffle(shuffled, random_);
  std::ranges::sort(shuffled, {}, &SurveyedThread::cost);
  size_t tried[SurveyedThread::kCutShort + 1] = {};
  for (const SurveyedThread& thread : shuffled) {
    if (thread.cost > tolerated || tried[thread.cost]++ >= kTriedAtEachCost) continue;
    ArrivalScript arrival(target_, libraries_, ways_.front(), invitation_, filters_, threads);
    if (cost_of_stopping(target_.pid(), thread.tid) > tolerated || !try_thread(thread.tid, arrival) ||
        !has_joined(arrival)) {
      continue;
    }
    arm_remaining_threads(threads, arrival, thread.tid);
    return true;
  }
  return false;
}

bool Attachment::try_thread(pid_t tid, ArrivalScript& arrival) {
  BorrowedThread borrowed(target_, tid, longest_pause_);
  last_obstacle_ = borrowed.is_stopped() ? safe_moment_.obstacle(borrowed.thread()) : "not to be stopped";
  if (!last_obstacle_.empty()) return false;
  last_obstacle_ = "without room on its stack, or its code could not be written";
  return borrowed.run(arrival.script());
}

bool Attachment::has_joined(const ArrivalScript& arrival) {
  const pid_t pid = target_.pid();
  const auto result = arrival.result();
  if (arrival.loader_was_busy()) {
    last_obstacle_ = "kept waiting by another that holds the loader's lock";
    usleep(2000);
  } else if (!result) {
    ways_.erase(ways_.begin());
    if (ways_.empty()) fail("process {} cannot load libgyre.so: {}", pid, printable(arrival.loader_error()));
  } else if (result == Arrival::kOtherVersion) {
    fail("process {} has another version of libgyre.so: use the gyre that came with it", pid);
  } else if (result != Arrival::kJoined) {
    fail(
        "process {} cannot share a buffer with the collector: it may be at its limit of descriptors, memory, "
        "timers or file size (try a smaller --buffer), or in a network namespace that only root can enter",
        pid);
  }
  return result == Arrival::kJoined;
}

// One that is left out shows in the profile as not sampled, if it runs.
void Attachment::arm_remaining_threads(const std::vector<SurveyedThread>& threads,
                                       const ArrivalScript& arrival, pid_t helper) {
  const std::vector<ArrivingThread> arriving = arrival.threads();
  std::vector<ArrivingThread> to_adopt;
  std::ranges::copy_if(arriving, std::back_inserter(to_adopt), [](const ArrivingThread& thread) {
    return thread.status == ArrivingThread::kToAdopt;
  });
  // The threads that run come first.
  for (const bool is_running : {true, false}) {
    for (size_t i = 0; i < threads.size(); ++i) {
      if (arriving[i].status == ArrivingThread::kToVisit &&
          is_running == (threads[i].cost == SurveyedThread::kRunning))
        visit(threads[i].tid, arrival.settle_function(), to_adopt);
    }
  }
  for (const int64_t end = clock::now() + kPatience; !to_adopt.empty() && clock::now() < end;) {
    if (!visit(helper, arrival.settle_function(), to_adopt)) helper = threads[random_() % threads.size()].tid;
  }
}

// Has the thread set itself up, and adopt some of `others`, which are taken off the list.
bool Attachment::visit(pid_t tid, uint64_t settle_function, std::vector<ArrivingThread>& others) {
  constexpr int kMostAttempts = 8;
  for (int attempt = 0; attempt < kMostAttempts; usleep(100 << attempt++)) {
    if (cost_of_stopping(target_.pid(), tid) == SurveyedThread::kCutShort) continue;
    Script script;
    const Script::Place list = script.add<ArrivingThread>(others);
    const Script::Word error = script.call(settle_function, {script.mask_address(), list, others.size()});
    BorrowedThread borrowed(target_, tid, longest_pause_);
    if (!borrowed.is_stopped()) break;
    if (!safe_moment_.obstacle_to_handler(borrowed.thread()).empty() || !borrowed.run(script) ||
        script.int_result(error) != 0) {
      continue;
    }
    others = script.get<ArrivingThread>(list, others.size());
    std::erase_if(others, [](const ArrivingThread& other) { return other.status == ArrivingThread::kDone; });
    return true;
  }
  if (!target_.is_current(target_.reader())) others.clear();
  return false;
}

}  // namespace

Outcome attach(pid_t pid, const buffer::Invitation& invitation, const std::string& library) {
  const Libraries libraries{library, own_libunwind()};
  // On a busy machine, much of a pause is this process waiting for a CPU. Without privilege this fails.
  const sched_param lowest_real_time{1};
  sched_setscheduler(0, SCHED_FIFO, &lowest_real_time);
  Outcome outcome;
  std::optional<Target> target;
  std::optional<Attachment> attachment;
  const int64_t start = clock::now();
  for (int64_t waited = 0; waited < kPatience; waited = clock::now() - start) {
    if (target && !target->is_current(target->reader())) attachment.reset();
    if (!attachment) target = Target::inspect(pid);
    const auto tolerated =
        waited < kPatienceForHarmless ? SurveyedThread::kRunning : SurveyedThread::kLateTimeout;
    try {
      if (target && !attachment) attachment.emplace(*target, invitation, libraries, outcome);
      if (attachment && attachment->try_threads(tolerated)) return outcome;
    } catch (const Error&) {
      // What was read of a program that has gone meanwhile means nothing.
      if (!target || target->is_current(target->reader())) throw;
    }
    usleep(200 + waited / clock::kMicrosecond / 500);
  }
  if (!attachment) fail("process {} has not loaded glibc, so it cannot load libgyre.so: use perf", pid);
  fail(
      "process {} came to no safe moment for loading a library in {} s (the last thread tried was {}): try "
      "again, "
      "or start it under `gyre record`",
      pid, kPatience / clock::kSecond, attachment->last_obstacle());
}

}  // namespace gyre::attach
