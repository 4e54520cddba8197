#include "profiler/attach/attach.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <random>
#include <utility>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "platform/text.h"
#include "profiler/attach/join/join_script.h"
#include "profiler/attach/join/thread_setup.h"
#include "profiler/attach/sandbox/startup_freeze.h"

namespace gyre::attach {
namespace {

using buffer::Arrival;
using buffer::ArrivingThread;
using clock::kMillisecond;

// How long an attach looks for a safe moment before it gives up.
constexpr int64_t kTimeout = 5 * clock::kSecond;
// At first only threads that a stop costs nothing are tried. After these times, so are a thread whose timeout
// would restart, and one whose transfer would be split.
constexpr int64_t kRestartTimeoutsAfter = 120 * kMillisecond, kSplitTransfersAfter = 240 * kMillisecond;
// The nap between rounds of attempts starts at kRetryNapUs, and grows by 1/kBackOff of the time spent so far.
constexpr int64_t kRetryNapUs = 200, kBackOff = 500;
// The nap after a script has found the loader's or the allocator's lock busy.
constexpr int64_t kBusyLockNapUs = 2000;
constexpr std::string_view kLoaderIsBusy =
    "kept waiting by another that holds the loader's or the allocator's lock";

// Loading and joining briefly hold a few descriptors in the target. Refuse if that could make one of the
// program's own threads run out.
void require_spare_descriptors(pid_t pid) {
  constexpr uint64_t kWanted = 8;
  const auto limit = proc::soft_limit(pid, "Max open files");
  std::error_code error;
  const std::filesystem::directory_iterator open(fmt::format("/proc/{}/fd", pid), error);
  if (!limit || error) return;
  uint64_t used = 0;
  for (auto file = open; file != end(open); file.increment(error))
    used += std::strtoull(file->path().filename().c_str(), nullptr, 10) < *limit ? 1 : 0;
  if (used + kWanted > *limit)
    fail(
        "process {0} uses {1} of its {2} descriptors, and attaching needs {3} for a moment: raise the limit "
        "with `prlimit --pid {0} --nofile=N`",
        pid, used, *limit, kWanted);
}

// On a busy machine, much of a thread's pause is this process waiting for a CPU. So ask for real-time
// priority, which needs privilege. Failing that, ask for a short time slice: since Linux 6.12, a thread that
// has one runs first when it wakes.
void raise_priority() {
  const sched_param lowest_real_time{1};
  if (sched_setscheduler(0, SCHED_FIFO, &lowest_real_time) == 0) return;
  // The kernel's sched_attr, whose header clashes with libc's.
  struct {
    uint32_t size = 48, policy = SCHED_OTHER;
    uint64_t flags = 0;
    int32_t nice = getpriority(PRIO_PROCESS, 0), priority = 0;
    uint64_t slice = 100 * clock::kMicrosecond, deadline = 0, period = 0;
  } attributes;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
  prctl(PR_SET_TIMERSLACK, 1);
}

// The state of the attempts to attach to one program. If the process calls exec, a new Attachment begins.
class Attachment {
 public:
  Attachment(Target target, const buffer::Invitation& invitation, const std::string& library)
      : target_(std::move(target)),
        invitation_(invitation),
        library_(library),
        had_library_(target_.library() != nullptr),
        safe_moment_(std::in_place, target_),
        ways_(Delivery::ways(target_, library)) {}

  bool is_current() const { return target_.is_current(target_.reader()); }
  // Tries to load the library through a few threads, the cheapest to stop first. Returns true once the
  // process has joined the recording and all the wrappers are installed.
  bool try_threads();
  bool has_joined() const { return joined_.has_value(); }
  void set_up_threads(pid_t owner);

  std::string_view last_obstacle() const { return last_obstacle_; }
  Pause longest_pause() const { return stopper_.longest_pause(); }

 private:
  struct Joined {
    pid_t helper;
    uint64_t setup_function;
    std::vector<SurveyedThread> threads;
    std::vector<ArrivingThread> arriving;  // for each of `threads`, what is left to do
  };

  StopCost tolerated_cost();
  bool inspect_again();
  bool is_loader_free();
  bool try_thread(const SurveyedThread& thread, const std::vector<SurveyedThread>& all, JoinScript& arrival);

  std::optional<Arrival::Result> result_of(const JoinScript& arrival);

  Target target_;
  const buffer::Invitation& invitation_;
  const std::string& library_;
  const bool had_library_;
  bool is_stale_ = false;  // a script may have loaded the library since `target_` was inspected
  bool has_counted_descriptors_ = false;
  int64_t last_try_ = 0;
  int64_t time_tried_ = 0;  // counts only time in which the loader's locks were free
  ThreadStopper stopper_{target_};
  std::optional<Filters> filters_;
  std::optional<SafeMoment> safe_moment_;
  std::vector<Delivery::Way> ways_;
  std::optional<Joined> joined_;
  std::string_view last_obstacle_ = "in a system call that a stop would harm, or in uninterruptible sleep";
  std::minstd_rand random_{std::random_device()()};
};

// The highest stop cost to accept now. It rises with time, so that a thread which is cheaper to stop has a
// chance to turn up first.
StopCost Attachment::tolerated_cost() {
  const int64_t now = clock::now();
  if (const int64_t before = std::exchange(last_try_, now); before != 0) time_tried_ += now - before;
  if (time_tried_ < kRestartTimeoutsAfter) return StopCost::kRunning;
  return time_tried_ < kSplitTransfersAfter ? StopCost::kLateTimeout : StopCost::kSplitTransfer;
}

bool Attachment::try_threads() {
  constexpr size_t kTriedAtEachCost = 4;
  if (is_stale_ && !inspect_again()) return false;
  if (!is_loader_free()) return false;
  const StopCost tolerated = tolerated_cost();
  if (!filters_ || stopper_.has_met_new_sandbox()) filters_ = check_seccomp(stopper_, tolerated);
  if (!filters_) return false;
  if (!std::exchange(has_counted_descriptors_, true)) require_spare_descriptors(target_.pid());
  safe_moment_->prepare();
  const std::vector<SurveyedThread> threads = survey_threads(target_, stopper_.costs());
  std::vector<SurveyedThread> shuffled = threads;
  std::ranges::shuffle(shuffled, random_);
  // Try the main thread last. Programs rely on it to take the signals that are sent to the process, and while
  // it is stopped another thread would get them.
  std::ranges::sort(shuffled, {}, [&](const SurveyedThread& thread) {
    return std::pair(thread.cost, thread.tid == target_.pid());
  });
  std::map<StopCost, size_t> tried;
  for (const SurveyedThread& thread : shuffled) {
    const bool is_last_resort = thread.tid == target_.pid() && tolerated > StopCost::kRunning;
    if (thread.cost > tolerated || (tried[thread.cost]++ >= kTriedAtEachCost && !is_last_resort)) continue;
    JoinScript arrival = joined_
                             ? JoinScript(target_)
                             : JoinScript(target_, library_, ways_.front(), invitation_, *filters_, threads);
    if (!is_loader_free()) return false;
    if (stopper_.costs().of(thread.tid) > std::max(thread.cost, StopCost::kRunning)) continue;
    const auto result = try_thread(thread, threads, arrival) ? result_of(arrival) : std::nullopt;
    if (result && !joined_) joined_ = {thread.tid, arrival.setup_function(), threads, arrival.threads()};
    if (is_stale_ || stopper_.has_met_new_sandbox()) return result == Arrival::kJoined;
  }
  return false;
}

bool Attachment::inspect_again() {
  auto target = Target::inspect(target_.pid());
  if (!target || !is_current()) return false;
  target_ = std::move(*target);
  safe_moment_.emplace(target_);
  is_stale_ = false;
  return true;
}

// Polls the dynamic loader's locks many times in a row, since even a program that calls dlopen all the time
// leaves them free for moments.
bool Attachment::is_loader_free() {
  constexpr int kMostLooks = 200;
  for (int look = 0; look < kMostLooks; ++look) {
    if (!target_.is_loader_busy()) return true;
  }
  last_obstacle_ = kLoaderIsBusy;
  last_try_ = 0;
  stopper_.costs().note_gap();
  return false;
}

bool Attachment::try_thread(const SurveyedThread& thread, const std::vector<SurveyedThread>& all,
                            JoinScript& arrival) {
  last_obstacle_ = "not to be stopped";
  return stopper_.while_stopped(thread.tid, [&](StoppedThread& stopped) {
    last_obstacle_ = safe_moment_->obstacle(stopped.thread());
    if (!last_obstacle_.empty()) return false;
    std::optional<StartupFreeze> freeze;
    if (!had_library_ && StartupFreeze::is_needed(target_.pid()))
      freeze.emplace(stopper_, thread.tid).begin(all);
    if (stopper_.has_met_new_sandbox() || !target_.is_current(thread.tid)) return false;
    last_obstacle_ = "without room on its stack, or its code could not be written";
    const auto on_delay = [&] {
      if (freeze) freeze->end_if_blocking();
    };
    const bool has_run = stopped.run(arrival.script(), on_delay);
    // If the script never started, the target is unchanged. It then needs no new inspection, which would end
    // this round before the other threads have been tried.
    is_stale_ = has_run || !stopped.is_stopped();
    if (!has_run) return false;
    if (const auto places = arrival.loaded_library()) target_.use_library(*places);
    // Unmap the script area now if no later stop may come to do it, or if that stop would cost the program
    // again.
    const bool has_joined = arrival.result() == Arrival::kJoined;
    if (!has_joined || thread.cost > StopCost::kRunning) stopped.unmap_area();
    return true;
  });
}

// Returns the library's answer, or nothing if the script should be tried again. Throws if retrying is
// useless.
std::optional<Arrival::Result> Attachment::result_of(const JoinScript& arrival) {
  const pid_t pid = target_.pid();
  const auto result = arrival.result();
  if (arrival.was_kept_waiting()) {
    last_obstacle_ = kLoaderIsBusy;
    usleep(kBusyLockNapUs);
  } else if (!result) {
    ways_.erase(ways_.begin());
    if (ways_.empty()) fail("process {} cannot load libgyre.so: {}", pid, printable(arrival.loader_error()));
  } else if (result == Arrival::kOtherVersion) {
    fail("process {} has another version of libgyre.so: use the gyre that came with it", pid);
  } else if (result != Arrival::kJoined && result != Arrival::kJoinedInPart) {
    fail(
        "process {} cannot share a buffer with the collector: it may be at its limit of descriptors, memory, "
        "timers or file size (try a smaller --buffer), or in a network namespace that only root can enter",
        pid);
  }
  return result;
}

void Attachment::set_up_threads(pid_t owner) {
  if (!joined_ || !safe_moment_) return;
  const std::vector<SurveyedThread>& threads = joined_->threads;
  ThreadSetup setup(stopper_, *safe_moment_, joined_->setup_function, joined_->helper);
  for (size_t i = 0; i < threads.size(); ++i) setup.add(threads[i], joined_->arriving[i].status);
  // A thread that was created after the survey but before the wrappers were installed is not known yet.
  if (!had_library_) {
    for (const SurveyedThread& thread : survey_threads(target_, stopper_.costs())) {
      if (!std::ranges::binary_search(threads, thread.own_id, {}, &SurveyedThread::own_id))
        setup.add(thread, thread.status());
    }
  }
  setup.run(owner);
}

}  // namespace

Pause attach(pid_t pid, const buffer::Invitation& invitation, const std::string& library) {
  raise_priority();
  const pid_t owner = getppid();
  std::optional<Attachment> attachment;
  Pause earlier_pause;
  bool is_set_up = false;
  const int64_t start = clock::now();
  for (int64_t waited = 0; waited < kTimeout; waited = clock::now() - start) {
    if (attachment && !attachment->is_current()) {
      earlier_pause = std::max(earlier_pause, attachment->longest_pause());
      attachment.reset();
    }
    const std::optional<Target> target = attachment ? std::nullopt : Target::inspect(pid);
    try {
      if (target) attachment.emplace(*target, invitation, library);
      is_set_up = attachment && attachment->try_threads();
    } catch (const Error&) {
      // If the process has called exec or ended meanwhile, the error came from stale data. Ignore it and
      // retry.
      if (attachment ? attachment->is_current() : target && target->is_current(target->reader())) throw;
    }
    if (is_set_up) break;
    usleep(kRetryNapUs + waited / clock::kMicrosecond / kBackOff);
  }
  if (attachment && attachment->has_joined()) {
    attachment->set_up_threads(owner);
    return std::max(earlier_pause, attachment->longest_pause());
  }
  if (!attachment) fail("process {} has not loaded glibc, so it can be sampled only from outside", pid);
  fail(
      "process {} came to no safe moment for loading a library in {} s (the last thread tried was {}): try "
      "again, or start it under `gyre record`",
      pid, kTimeout / clock::kSecond, attachment->last_obstacle());
}

}  // namespace gyre::attach
