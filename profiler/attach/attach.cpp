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
#include "profiler/attach/arming.h"
#include "profiler/attach/arrival_script.h"
#include "profiler/attach/standstill.h"

namespace gyre::attach {
namespace {

using buffer::Arrival;
using buffer::ArrivingThread;
using clock::kMillisecond;

constexpr int64_t kPatience = 5 * clock::kSecond;
constexpr std::string_view kLoaderIsBusy =
    "kept waiting by another that holds the loader's or the allocator's lock";

std::string own_libunwind() {
  cpu::load_libunwind();
  for (const proc::Mapping& mapping : proc::mappings(getpid())) {
    if (mapping.path.find("/libunwind-") != std::string::npos) return mapping.path;
  }
  fail("cannot load libunwind-x86_64.so.8: install the package libunwind8");
}

// Loading and joining hold a few for a moment, while the process's other threads may want theirs.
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

// On a busy machine, much of a pause is this process waiting for a CPU. Real time takes privilege. Anyone may
// ask for a short time slice, with which a thread that wakes goes first since Linux 6.12.
void hurry() {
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

// The attempts on one program. If the process runs another, they begin anew.
class Attachment {
 public:
  Attachment(Target target, const buffer::Invitation& invitation, const Libraries& libraries)
      : target_(std::move(target)),
        invitation_(invitation),
        libraries_(libraries),
        had_library_(target_.library() != nullptr),
        safe_moment_(std::in_place, target_),
        ways_(Delivery::ways(target_, {libraries.gyre, libraries.unwind})) {}

  bool is_current() const { return target_.is_current(target_.reader()); }
  // Tries a few of the threads, of those that cost the least. True once the library is all set up.
  bool try_threads();
  bool has_joined() const { return joined_.has_value(); }
  void arm_threads(pid_t owner);

  std::string_view last_obstacle() const { return last_obstacle_; }
  Pause longest_pause() const { return borrower_.longest_pause(); }

 private:
  struct Joined {
    pid_t helper;
    uint64_t settle_function;
    std::vector<SurveyedThread> threads;
    std::vector<ArrivingThread> arriving;  // the same, with what is left to do for each
  };

  StopCost tolerated_cost();
  bool inspect_again();
  bool is_loader_free();
  bool try_thread(const SurveyedThread& thread, const std::vector<SurveyedThread>& all,
                  ArrivalScript& arrival);

  std::optional<Arrival::Result> result_of(const ArrivalScript& arrival);

  Target target_;
  const buffer::Invitation& invitation_;
  const Libraries& libraries_;
  const bool had_library_;
  bool is_stale_ = false;  // a script may have loaded the library since `target_` was read
  bool has_counted_descriptors_ = false;
  int64_t last_try_ = 0;
  int64_t time_tried_ = 0;  // while the loader was free
  Borrower borrower_{target_};
  std::optional<Filters> filters_;
  std::optional<SafeMoment> safe_moment_;
  std::vector<Delivery::Way> ways_;
  std::optional<Joined> joined_;
  std::string_view last_obstacle_ = "in a system call that a stop would harm, or in uninterruptible sleep";
  std::minstd_rand random_{std::random_device()()};
};

// A thread that would come to less harm is waited for, for a while.
StopCost Attachment::tolerated_cost() {
  const int64_t now = clock::now();
  if (const int64_t before = std::exchange(last_try_, now); before != 0) time_tried_ += now - before;
  if (time_tried_ < 120 * kMillisecond) return StopCost::kRunning;
  return time_tried_ < 240 * kMillisecond ? StopCost::kLateTimeout : StopCost::kSplitTransfer;
}

bool Attachment::try_threads() {
  constexpr size_t kTriedAtEachCost = 4;
  if (is_stale_ && !inspect_again()) return false;
  if (!is_loader_free()) return false;
  const StopCost tolerated = tolerated_cost();
  if (!filters_ || borrower_.has_met_new_sandbox()) filters_ = check_seccomp(borrower_, tolerated);
  if (!filters_) return false;
  if (!std::exchange(has_counted_descriptors_, true)) require_spare_descriptors(target_.pid());
  safe_moment_->prepare();
  const std::vector<SurveyedThread> threads = survey_threads(target_, borrower_.costs());
  std::vector<SurveyedThread> shuffled = threads;
  std::ranges::shuffle(shuffled, random_);
  // Programs count on the first thread to take the signals that are sent to the process.
  std::ranges::sort(shuffled, {}, [&](const SurveyedThread& thread) {
    return std::pair(thread.cost, thread.tid == target_.pid());
  });
  std::map<StopCost, size_t> tried;
  for (const SurveyedThread& thread : shuffled) {
    const bool is_last_resort = thread.tid == target_.pid() && tolerated > StopCost::kRunning;
    if (thread.cost > tolerated || (tried[thread.cost]++ >= kTriedAtEachCost && !is_last_resort)) continue;
    ArrivalScript arrival =
        joined_ ? ArrivalScript(target_)
                : ArrivalScript(target_, libraries_, ways_.front(), invitation_, *filters_, threads);
    if (!is_loader_free()) return false;
    if (borrower_.costs().of(thread.tid) > std::max(thread.cost, StopCost::kRunning)) continue;
    const auto result = try_thread(thread, threads, arrival) ? result_of(arrival) : std::nullopt;
    if (result && !joined_) joined_ = {thread.tid, arrival.settle_function(), threads, arrival.threads()};
    if (is_stale_ || borrower_.has_met_new_sandbox()) return result == Arrival::kJoined;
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

// A program that is nearly always in the loader is still out of it for moments.
bool Attachment::is_loader_free() {
  constexpr int kMostLooks = 200;
  for (int look = 0; look < kMostLooks; ++look) {
    if (!target_.is_loader_busy()) return true;
  }
  last_obstacle_ = kLoaderIsBusy;
  last_try_ = 0;
  borrower_.costs().lose_track();
  return false;
}

bool Attachment::try_thread(const SurveyedThread& thread, const std::vector<SurveyedThread>& all,
                            ArrivalScript& arrival) {
  last_obstacle_ = "not to be stopped";
  return borrower_.borrow(thread.tid, [&](BorrowedThread& borrowed) {
    last_obstacle_ = safe_moment_->obstacle(borrowed.thread());
    if (!last_obstacle_.empty()) return false;
    std::optional<Standstill> standstill;
    if (!had_library_ && Standstill::is_called_for(target_.pid()))
      standstill.emplace(borrower_, thread.tid).begin(all);
    if (borrower_.has_met_new_sandbox() || !target_.is_current(thread.tid)) return false;
    last_obstacle_ = "without room on its stack, or its code could not be written";
    const auto on_delay = [&] {
      if (standstill) standstill->end_if_in_the_way();
    };
    const bool has_run = borrowed.run(arrival.script(), on_delay);
    // A thread that could not even begin has changed nothing, and must not end the others' turn.
    is_stale_ = has_run || !borrowed.is_stopped();
    if (!has_run) return false;
    if (const auto places = arrival.loaded_library()) target_.use_library(*places);
    // No other stop may follow, or none as cheap.
    const bool has_joined = arrival.result() == Arrival::kJoined;
    if (!has_joined || thread.cost > StopCost::kRunning) borrowed.unmap_area();
    return true;
  });
}

// Empty unless the process has joined.
std::optional<Arrival::Result> Attachment::result_of(const ArrivalScript& arrival) {
  const pid_t pid = target_.pid();
  const auto result = arrival.result();
  if (arrival.was_kept_waiting()) {
    last_obstacle_ = kLoaderIsBusy;
    usleep(2000);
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

void Attachment::arm_threads(pid_t owner) {
  if (!joined_ || !safe_moment_) return;
  const std::vector<SurveyedThread>& threads = joined_->threads;
  Arming arming(borrower_, *safe_moment_, joined_->settle_function, joined_->helper);
  for (size_t i = 0; i < threads.size(); ++i) arming.add(threads[i], joined_->arriving[i].status);
  // Threads may have begun since, before the wrappers were in force.
  if (!had_library_) {
    for (const SurveyedThread& thread : survey_threads(target_, borrower_.costs())) {
      if (!std::ranges::binary_search(threads, thread.own_id, {}, &SurveyedThread::own_id))
        arming.add(thread, thread.status());
    }
  }
  arming.run(owner);
}

}  // namespace

Pause attach(pid_t pid, const buffer::Invitation& invitation, const std::string& library) {
  const Libraries libraries{library, own_libunwind()};
  hurry();
  const pid_t owner = getppid();
  std::optional<Attachment> attachment;
  Pause earlier_pause;
  bool is_set_up = false;
  const int64_t start = clock::now();
  for (int64_t waited = 0; waited < kPatience; waited = clock::now() - start) {
    if (attachment && !attachment->is_current()) {
      earlier_pause = std::max(earlier_pause, attachment->longest_pause());
      attachment.reset();
    }
    const std::optional<Target> target = attachment ? std::nullopt : Target::inspect(pid);
    try {
      if (target) attachment.emplace(*target, invitation, libraries);
      is_set_up = attachment && attachment->try_threads();
    } catch (const Error&) {
      // What was read of a program that has gone meanwhile means nothing.
      if (attachment ? attachment->is_current() : target && target->is_current(target->reader())) throw;
    }
    if (is_set_up) break;
    usleep(200 + waited / clock::kMicrosecond / 500);
  }
  if (attachment && attachment->has_joined()) {
    attachment->arm_threads(owner);
    return std::max(earlier_pause, attachment->longest_pause());
  }
  if (!attachment) fail("process {} has not loaded glibc, so it cannot load libgyre.so: use perf", pid);
  fail(
      "process {} came to no safe moment for loading a library in {} s (the last thread tried was {}): try "
      "again, "
      "or start it under `gyre record`",
      pid, kPatience / clock::kSecond, attachment->last_obstacle());
}

}  // namespace gyre::attach
