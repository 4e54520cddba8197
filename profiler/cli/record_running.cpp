#include "profiler/cli/record_running.h"

#include <absl/strings/str_join.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

#include "platform/error.h"
#include "platform/process/proc.h"
#include "platform/process/process_end.h"
#include "platform/process/shielded_child.h"
#include "platform/system/perf_clock.h"
#include "platform/text.h"
#include "platform/trace/traced_thread.h"
#include "profiler/attach/attach.h"
#include "profiler/cli/record_summary.h"

namespace gyre::cli {
namespace {

void refuse_second_collector(pid_t pid) {
  if (!control::collector_of(pid)) return;
  try {
    control::ask_collector(pid, "status");
  } catch (const Error&) {
    return;
  }
  fail("process {0} has a collector already: use `gyre start {0}`, `gyre stop {0}` or `gyre dump {0}`", pid);
}

// A second gyre would take the process away from the first. Only the process's user can open this directory.
UniqueFd claim(pid_t pid) {
  UniqueFd lock(open(fmt::format("/proc/{}/fd", pid).c_str(), O_RDONLY | O_CLOEXEC));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    fail("process {} is being recorded by another `gyre record -p`: wait for that, or use `gyre dump`", pid);
  refuse_second_collector(pid);
  return lock;
}

// perf asks for the right to read the process. Without perf, its threads have to be stopped.
void require_access_from_outside(pid_t pid) {
  const auto status = proc::read(pid, "status");
  if (!status) fail("there is no process {}", pid);
  if (const auto group = static_cast<pid_t>(proc::number_in(*status, "Tgid")); group != pid && group != 0)
    fail("{} is a thread of process {}: give that id", pid, group);
  fail_if_ended(pid);
  static const bool has_perf = !PerfClocks().refusal();
  const pid_t tid = proc::threads(pid).empty() ? pid : proc::threads(pid).back();
  const std::string file = fmt::format("/proc/{}/task/{}/{}", pid, tid, has_perf ? "auxv" : "mem");
  const bool is_forbidden = !UniqueFd(open(file.c_str(), O_RDONLY | O_CLOEXEC)) && errno == EACCES;
  if (is_forbidden || (!has_perf && proc::number_in(*status, "TracerPid") != 0))
    fail_to_trace(pid, tid, EPERM);
}

std::string describe(const attach::Pause& pause) {
  const double length_ms = static_cast<double>(pause.length) / 1e6;
  const double queue_ms = static_cast<double>(pause.in_queue) / 1e6;
  const std::string text = fmt::format("a pause of {:.1f} ms", length_ms);
  return queue_ms < 2 ? text
                      : fmt::format("{} (up to {:.1f} of them in the queue for a CPU)", text, queue_ms);
}

// One `gyre record -p`, from the collector's start to its summary.
class Recording {
 public:
  explicit Recording(control::OwnedCollector collector) : collector_(std::move(collector)) {
    sigemptyset(&ending_);
    for (const int signal : {SIGINT, SIGTERM}) sigaddset(&ending_, signal);
    sigprocmask(SIG_BLOCK, &ending_, nullptr);
    signals_.reset(signalfd(-1, &ending_, SFD_CLOEXEC | SFD_NONBLOCK));
  }

  struct Outcome {
    bool has_joined;
    std::string text;  // the pause, or else the error
  };
  Outcome load_library(pid_t pid) const;
  // Returns how many have joined.
  size_t load_into_descendants(const std::vector<pid_t>& roots, bool tells_failures) const;
  // Returns once the collector samples all that has not joined.
  void leave_rest_to_collector() const;
  // The collector speaks when the time is up or the processes have ended.
  bool is_over(int timeout_ms) const;
  void end(bool opens_viewer) const;
  const control::OwnedCollector& collector() const { return collector_; }

 private:
  const control::OwnedCollector collector_;
  sigset_t ending_{};
  UniqueFd signals_;
};

// In a child, which lets go of the thread that it has borrowed even if this process is killed.
Recording::Outcome Recording::load_library(pid_t pid) const {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0)
    fail_errno("cannot attach to process {}", pid);
  const UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);
  const int status = run_in_shielded_child([&]() -> int {
    sigprocmask(SIG_UNBLOCK, &ending_, nullptr);
    try {
      const auto attach = [&] { return attach::attach(pid, collector_.invitation, control::library_path()); };
      send_message(theirs.get(), describe(unless_it_ends(pid, attach)));
      _exit(0);
    } catch (const std::exception& error) {
      send_message(theirs.get(), error.what());
      _exit(kRefused);
    }
  });
  return {status == 0, receive_message(ours.get()).value_or(Message()).bytes};
}

// A parent comes before its children, since those that it forks from then on have the library already.
size_t Recording::load_into_descendants(const std::vector<pid_t>& roots, bool tells_failures) const {
  std::vector<pid_t> tree = roots;
  size_t joined = 0;
  for (size_t next = 0; next < tree.size(); ++next) {
    for (const pid_t child : proc::children(tree[next], proc::threads(tree[next]))) {
      if (is_over(0)) return joined;
      if (child == getpid() || std::ranges::count(tree, child) > 0) continue;
      tree.push_back(child);
      const auto name = control::collector_of(child);
      if (name == buffer::channel_name(collector_.invitation.name) || proc::is_ending(child)) continue;
      try {
        const UniqueFd claimed = claim(child);
        const Outcome outcome = load_library(child);
        if (!outcome.has_joined) fail("{}", outcome.text);
        ++joined;
      } catch (const Error& error) {
        if (tells_failures) fmt::print(stderr, "gyre: {}\n", error.what());
      }
    }
  }
  return joined;
}

void Recording::leave_rest_to_collector() const {
  send_message(collector_.link.get(), {&control::kAttached, 1});
  is_over(-1);
  if (char first = 0;
      recv(collector_.link.get(), &first, 1, MSG_PEEK | MSG_DONTWAIT) == 1 && first == control::kAttached)
    receive_message(collector_.link.get());
}

bool Recording::is_over(int timeout_ms) const {
  pollfd awaited[] = {{signals_.get(), POLLIN, 0}, {collector_.link.get(), POLLIN, 0}};
  return TEMP_FAILURE_RETRY(poll(awaited, std::size(awaited), timeout_ms)) > 0;
}

void Recording::end(bool opens_viewer) const {
  bool was_interrupted = false;
  for (signalfd_siginfo taken{}; read(signals_.get(), &taken, sizeof taken) > 0;) was_interrupted = true;
  shutdown(collector_.link.get(), SHUT_WR);
  // A first Ctrl-C that comes too late to end the recording is no failure.
  if (was_interrupted || opens_viewer) sigprocmask(SIG_UNBLOCK, &ending_, nullptr);
}

}  // namespace

int record_running(const std::vector<pid_t>& pids, const std::string& mode, bool follows_children,
                   const Afterwards& afterwards) {
  std::vector<UniqueFd> claims;
  for (const pid_t pid : pids) {
    // A mistake in one id should leave the other processes untouched.
    if (mode == "outside" || pids.size() > 1) require_access_from_outside(pid);
    claims.push_back(claim(pid));
  }
  auto collector = control::start_collector(pids, control::Owner::kAttach, {"--mode", mode});
  if (!collector) return kRefused;
  const Recording recording(std::move(*collector));

  std::vector<std::string> attached;
  for (const pid_t pid : pids) {
    const Recording::Outcome outcome = mode == "outside" ? Recording::Outcome() : recording.load_library(pid);
    if (!outcome.has_joined && mode == "inside") fail("{}", outcome.text);
    if (!outcome.has_joined && mode == "auto") {
      require_access_from_outside(pid);
      fmt::print(stderr, "gyre: {}\n", outcome.text);
    }
    attached.push_back(
        fmt::format("process {} {}", pid, outcome.has_joined ? "with " + outcome.text : "from outside"));
  }
  if (follows_children && mode != "outside") {
    if (const size_t joined = recording.load_into_descendants(pids, mode == "inside"))
      attached.push_back(count_text(joined, "descendant"));
  }
  recording.leave_rest_to_collector();
  if (!afterwards.is_quiet)
    fmt::print(stderr, "gyre: attached to {}; Ctrl-C ends the recording\n",
               absl::StrJoin(attached, ", and to "));

  recording.is_over(-1);
  recording.end(afterwards.opens_viewer);
  claims.clear();
  return end_with_summary(recording.collector(), afterwards) ? 0 : kRefused;
}

}  // namespace gyre::cli
