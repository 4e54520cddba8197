#include "profiler/stopper/stopper.h"

#include <poll.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>
#include <map>
#include <random>

#include "platform/cpu/trace/continued_call.h"
#include "platform/error.h"
#include "platform/io/unix_socket.h"
#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/signal_mask.h"
#include "platform/trace/thread_reaper.h"
#include "profiler/stacks/stack_memory.h"
#include "profiler/stopper/cut_transfer.h"
#include "profiler/stopper/watched_thread.h"

namespace gyre::stopper {
namespace {

using clock::kMillisecond;
using clock::kSecond;

constexpr int64_t kShortestInterval = 4 * kMillisecond;
// With many threads, the looks are spaced so that they take no more than a fifth of a CPU.
constexpr int64_t kPauseForEachCost = 4;
// How long a thread that does not stop is waited for at the end. The kernel then lets it go.
constexpr int64_t kLastWait = 2 * kSecond;

struct Stop {
  pid_t pid;
  std::unique_ptr<TracedThread> thread;
};
using Stops = std::map<pid_t, Stop>;

// PTRACE_SEIZE waits for an exec, which waits until the traced threads that it has killed are reaped: see
// thread_reaper.h. While one of these exists, the SIGCHLD of such a death interrupts the wait and reaps them.
class ScopedReaping {
 public:
  explicit ScopedReaping(const Stops& stops) {
    stops_ = &stops;
    if (stops.empty()) return;
    std::signal(SIGCHLD, reap);
    change_signal_mask(SIG_UNBLOCK, signal_bit(SIGCHLD));
    reap(SIGCHLD);
  }
  ScopedReaping(const ScopedReaping&) = delete;
  ScopedReaping& operator=(const ScopedReaping&) = delete;
  ~ScopedReaping() {
    if (stops_->empty()) return;
    change_signal_mask(SIG_BLOCK, signal_bit(SIGCHLD));
    std::raise(SIGCHLD);  // in place of any notice of a stop that the handler has taken
  }

 private:
  static void reap(int /*signal*/) {
    const int error = errno;
    // NOLINTNEXTLINE(bugprone-signal-handler)
    for (const auto& [tid, stop] : *stops_) reap_if_dead(tid);
    errno = error;
  }

  static inline const Stops* stops_ = nullptr;
};

class Stopper {
 public:
  explicit Stopper(int64_t interval) : interval_(std::max(interval, kShortestInterval)) {}

  void run();

 private:
  void take_orders();
  std::unique_ptr<TracedThread> interrupt(pid_t pid, pid_t tid) const {
    const ScopedReaping reaping(stops_);
    return TracedThread::interrupt(pid, tid);
  }
  void stop_working_threads();
  void release_stopped_threads();
  void release_strays() const;
  void sample(WatchedThread& watched, const TracedRegisters& stopped, const cpu::Registers& registers);
  bool send(const Report& report, size_t extra_bytes);
  void refuse(WatchedThread& watched, std::string_view reason, int64_t next_try);
  std::span<char> extra_bytes() { return std::span(message_).subspan(sizeof(Report)); }

  const int64_t interval_;
  std::map<pid_t, WatchedThread> watched_;
  Stops stops_;  // the threads that have been asked to stop
  std::vector<char> message_ = std::vector<char>(sizeof(Report) + kMostStackBytes);
  int64_t end_ = INT64_MAX;  // once the collector has gone
};

void Stopper::run() {
  sigset_t child{};
  sigaddset(&child, SIGCHLD);
  const UniqueFd stop_notices(signalfd(-1, &child, SFD_NONBLOCK));
  if (!stop_notices) fail_errno("cannot wait for threads to stop");
  // The jitter keeps the looks from falling into step with a program's own period.
  std::minstd_rand random(clock::now());
  std::uniform_int_distribution<int64_t> pause(interval_ / 2, interval_ * 3 / 2);

  for (int64_t next_look = 0; end_ == INT64_MAX || (!stops_.empty() && clock::now() < end_);) {
    const bool is_serving = end_ == INT64_MAX;
    pollfd events[] = {{stop_notices.get(), POLLIN, 0}, {is_serving ? kDescriptor : -1, POLLIN, 0}};
    const timespec wait =
        clock::to_timespec(std::max<int64_t>((is_serving ? next_look : end_) - clock::now(), 0));
    ppoll(events, std::size(events), is_serving && watched_.empty() ? nullptr : &wait, nullptr);
    if (signalfd_siginfo notice{}; read(stop_notices.get(), &notice, sizeof notice) > 0) {
      release_stopped_threads();
      release_strays();
    }
    if (events[1].revents != 0) take_orders();
    if (const int64_t now = clock::now(); now >= next_look) {
      const int64_t before = clock::thread_cpu_time();
      stop_working_threads();
      next_look =
          now + std::max(pause(random), (1 + kPauseForEachCost) * (clock::thread_cpu_time() - before));
    }
  }
  for (auto& [tid, stop] : stops_) stop.thread->give_up();
}

void Stopper::take_orders() {
  while (const std::optional<Message> message = receive_message(kDescriptor)) {
    Order order{};
    if (message->bytes.size() != sizeof order) {
      watched_.clear();
      end_ = clock::now() + kLastWait;
      return;
    }
    std::memcpy(&order, message->bytes.data(), sizeof order);
    const auto known = watched_.find(order.tid);
    if (known == watched_.end() || known->second.order.serial != order.serial) {
      if (order.stack_bytes != 0) watched_.insert_or_assign(order.tid, WatchedThread(order));
    } else if (order.stack_bytes != 0) {
      known->second.order = order;
    } else {
      watched_.erase(known);
    }
  }
}

void Stopper::stop_working_threads() {
  // While the collector lags, a stop would be for nothing.
  if (pollfd room{kDescriptor, POLLOUT, 0}; poll(&room, 1, 0) != 1) return;
  // A request to stop can get lost in an exec, and the thread then runs on under its tracer.
  for (const auto& [tid, stop] : stops_) stop.thread->stop(0);
  release_stopped_threads();
  const int64_t now = clock::now();
  for (auto& [tid, watched] : watched_) {
    if (now < watched.next_try || stops_.contains(tid) || !watched.is_at_work()) continue;
    if (!watched.can_be_stopped()) {
      refuse(watched, "with its libc on this CPU, gyre could not repeat a system call that a stop interrupts",
             now + kSecond);
      continue;
    }
    try {
      if (auto thread = interrupt(watched.order.pid, tid))
        stops_.emplace(tid, Stop{watched.order.pid, std::move(thread)});
    } catch (const Error& error) {
      refuse(watched, error.what(), now + kSecond);  // a debugger may leave again
    }
    release_stopped_threads();
  }
}

void Stopper::release_stopped_threads() {
  std::erase_if(stops_, [&](const auto& entry) {
    const auto& [tid, stop] = entry;
    const TracedThread::State state = stop.thread->poll();
    if (state != TracedThread::State::kStopped) return state == TracedThread::State::kGone;
    const TracedRegisters stopped = stop.thread->registers();
    const cpu::Registers registers = continue_cut_transfer(stop.pid, *stop.thread);
    if (const auto watched = watched_.find(tid); watched != watched_.end())
      sample(watched->second, stopped, registers);
    return true;
  });
}

// A thread that calls exec takes the id of its process, and so stops under an id that was not asked to.
void Stopper::release_strays() const {
  siginfo_t event{};
  if (waitid(P_ALL, 0, &event, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0 || event.si_pid == 0 ||
      stops_.contains(event.si_pid)) {
    return;
  }
  const intptr_t signal = event.si_status >> 8 == PTRACE_EVENT_STOP ? 0 : event.si_status;
  if (event.si_code != CLD_TRAPPED || ptrace(PTRACE_DETACH, event.si_pid, nullptr, signal) != 0)
    waitid(P_PID, event.si_pid, &event, WEXITED | WNOHANG | __WALL);
}

void Stopper::sample(WatchedThread& watched, const TracedRegisters& stopped,
                     const cpu::Registers& registers) {
  if (!stopped.is_native()) return refuse(watched, "it is a 32-bit program", INT64_MAX);
  const int64_t cpu_time = watched.note_stop(stopped);
  if (cpu_time <= 0) return;
  const size_t size =
      proc::read_memory(watched.order.tid, registers.sp(),
                        extra_bytes().first(std::min(watched.order.stack_bytes, kMostStackBytes)));
  const bool is_call = cpu::ContinuedCall::follows_call(stopped);
  Report report{watched.order.serial, is_call ? Report::kSystemCall : Report::kUserCode, clock::now(),
                cpu_time, registers};
  auto memory =
      stacks::StackMemory::of_copy_and_thread(registers.sp(), extra_bytes().first(size), watched.order.tid);
  for (uintptr_t fp = registers.fp(), address = 0; report.chain_size < kLongestChain &&
                                                   memory.load(fp + cpu::kReturnAddressOffset, address) &&
                                                   memory.load(fp, fp);) {
    report.chain[report.chain_size++] = address;
  }
  if (send(report, size)) watched.note_sample();
}

bool Stopper::send(const Report& report, size_t extra_bytes) {
  std::memcpy(message_.data(), &report, sizeof report);
  return send_message(kDescriptor, {message_.data(), sizeof report + extra_bytes});
}

void Stopper::refuse(WatchedThread& watched, std::string_view reason, int64_t next_try) {
  watched.next_try = next_try;
  watched.note_sample();
  send({watched.order.serial, Report::kRefusal}, reason.copy(extra_bytes().data(), extra_bytes().size()));
}

}  // namespace

void serve(int64_t interval) { Stopper(interval).run(); }

}  // namespace gyre::stopper
