#include "profiler/attach/inspect/stop_cost.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>

#include "platform/process/proc.h"
#include "platform/signal_safe/clock.h"
#include "platform/unique_fd.h"

namespace gyre::attach {
namespace {

using clock::kMillisecond;

constexpr std::string_view kSleeps = "voluntary_ctxt_switches";
constexpr int64_t kJustBegunMs = 20;
constexpr int64_t kUnknownTimeoutMs = 60'000;

std::string path_of(pid_t tid, uint64_t descriptor) {
  return fmt::format("/proc/{}/fd/{}", tid, static_cast<int>(descriptor));
}

bool has_protocol(pid_t tid, uint64_t descriptor, std::initializer_list<std::string_view> protocols) {
  char name[64] = {};
  getxattr(path_of(tid, descriptor).c_str(), "system.sockprotoname", name, sizeof name - 1);
  std::string_view protocol = name;
  if (protocol.ends_with("v6")) protocol.remove_suffix(2);
  return std::ranges::find(protocols, protocol) != protocols.end();
}

// Whether the call sends or receives a single datagram. That goes whole or not at all, so a stop cannot split
// it.
bool moves_one_datagram(pid_t tid, const BlockedCall& call) {
  return call.number != SYS_recvmmsg && call.number != SYS_sendmmsg && call.number != SYS_sendfile &&
         call.number != SYS_splice &&
         has_protocol(tid, call.arguments[0], {"UDP", "UNIX", "RAW", "PING", "PACKET", "NETLINK"});
}

// The process's net_cls and net_prio control groups. Copying a socket's descriptor moves the socket into the
// copier's groups, so gyre copies one only if both processes have the same.
std::string network_groups(pid_t pid) {
  const std::string all = proc::read(pid, "cgroup").value_or("");
  std::string found;
  for (size_t at = 0; (at = all.find(":net_", at)) != std::string::npos; ++at)
    found += all.substr(at, all.find('\n', at) - at);
  return found;
}

// The send or receive timeout of the socket that the call waits on. 0 if there is none, or it cannot be read.
int64_t socket_timeout_ms(pid_t pid, pid_t tid, const BlockedCall& call) {
  constexpr int64_t kReceiving[] = {SYS_read, SYS_readv, SYS_recvfrom, SYS_recvmsg, SYS_accept, SYS_accept4};
  constexpr int64_t kSending[] = {SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_connect};
  const bool receives = std::ranges::count(kReceiving, call.number) != 0;
  struct stat file {};
  if ((!receives && std::ranges::count(kSending, call.number) == 0) ||
      stat(path_of(tid, call.arguments[0]).c_str(), &file) != 0 || !S_ISSOCK(file.st_mode) ||
      network_groups(pid) != network_groups(getpid())) {
    return 0;
  }
  const UniqueFd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  const UniqueFd socket(static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), call.arguments[0], 0)));
  timeval timeout{};
  socklen_t size = sizeof timeout;
  getsockopt(socket.get(), SOL_SOCKET, receives ? SO_RCVTIMEO : SO_SNDTIMEO, &timeout, &size);
  return std::min<int64_t>(timeout.tv_sec, INT32_MAX) * 1000 + timeout.tv_usec / 1000;
}

}  // namespace

bool transfers_all(pid_t tid, int64_t call, std::span<const uint64_t> arguments) {
  // /dev/zero, /dev/full, /dev/random and /dev/urandom
  const dev_t endless_devices[] = {makedev(1, 5), makedev(1, 7), makedev(1, 8), makedev(1, 9)};
  if (call == SYS_sendto) return true;
  if (call == SYS_recvfrom) {
    return (arguments[3] & (MSG_WAITALL | MSG_PEEK | MSG_OOB | MSG_ERRQUEUE)) == MSG_WAITALL &&
           has_protocol(tid, arguments[0], {"TCP", "MPTCP", "UNIX-STREAM"});
  }
  struct stat file {};
  if ((call != SYS_read && call != SYS_write) || stat(path_of(tid, arguments[0]).c_str(), &file) != 0)
    return false;
  if (call == SYS_read)
    return S_ISCHR(file.st_mode) && std::ranges::count(endless_devices, file.st_rdev) != 0;
  return S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode) || S_ISCHR(file.st_mode);
}

StopCost StopCosts::of(pid_t tid) {
  const std::string status = proc::status(pid_, tid);
  return of(tid, status, blocked_call(pid_, tid));
}

StopCost StopCosts::of(pid_t tid, const std::string& status, const std::optional<BlockedCall>& call) {
  const char state = proc::state_in(status);
  if (proc::has_ended(state)) return StopCost::kEnded;
  const uint64_t sleeps = proc::number_in(status, kSleeps);
  Thread& thread = threads_[tid];
  if (sleeps > thread.history.sleeps)
    thread.history = {.sleeps = sleeps, .noticed_at = thread.is_watched ? clock::now() : 0};
  thread.is_watched = true;
  if (state != 'R' && state != 'S') return StopCost::kNotNow;
  if (!call || call->number < 0) return of_running(tid, thread);
  const StopCost cost = of_call(tid, *call, thread.history);
  thread.was_in_transfer = cost == StopCost::kCutShort;
  return cost;
}

// A running thread that was last seen blocked in a transfer is probably still inside that system call. It
// counts as having left only after it has used some milliseconds of CPU time.
StopCost StopCosts::of_running(pid_t tid, Thread& thread) const {
  if (!thread.was_in_transfer) return StopCost::kRunning;
  const int64_t cpu_time = proc::schedstat(pid_, tid).running;
  if (thread.history.cpu_time == 0) thread.history.cpu_time = cpu_time;
  return cpu_time - thread.history.cpu_time > 5 * kMillisecond ? StopCost::kRunning : StopCost::kCutShort;
}

StopCost StopCosts::of_call(pid_t tid, const BlockedCall& call, const History& history) const {
  const bool only_awaits_ring = call.number == SYS_io_uring_enter && call.arguments[1] == 0;
  if (effect_of_stop(tid, call) == StopEffect::kCutShort && !only_awaits_ring &&
      !moves_one_datagram(tid, call))
    return transfers_all(tid, call.number, call.arguments) ? StopCost::kSplitTransfer : StopCost::kCutShort;
  const int64_t timeout_ms = only_awaits_ring
                                 ? kUnknownTimeoutMs
                                 : restarted_timeout_ms(tid, call) + socket_timeout_ms(pid_, tid, call);
  if (timeout_ms == 0) return StopCost::kAsleep;
  const auto ms_since = [](int64_t time) { return (clock::now() - time) / kMillisecond; };
  if (ms_since(history.noticed_at) < kJustBegunMs) return StopCost::kRunning;
  if (history.restarted_at == 0)
    return timeout_ms <= kJustBegunMs ? StopCost::kRunning : StopCost::kLateTimeout;
  // gyre has already restarted this call's timeout once. Another stop delays it by the time since then, which
  // is accepted only while that is under a tenth of the timeout.
  return ms_since(history.restarted_at) < timeout_ms / 10 ? StopCost::kLateTimeout : StopCost::kNotNow;
}

void StopCosts::note_gap() {
  for (auto& [tid, thread] : threads_) thread.is_watched = false;
}

void StopCosts::note_stop(pid_t tid, bool goes_back_to_sleep) {
  History& history = threads_[tid].history;
  const uint64_t sleeps = proc::number_in(proc::status(pid_, tid), kSleeps);
  history.sleeps = sleeps + (goes_back_to_sleep ? 1 : 0);
  if (goes_back_to_sleep && history.restarted_at == 0) history.restarted_at = clock::now();
}

}  // namespace gyre::attach
