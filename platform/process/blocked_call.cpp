#include "platform/process/blocked_call.h"

#include <sys/socket.h>

#include <algorithm>
#include <ctime>
#include <string>

#include "platform/cpu/raw_syscall.h"
#include "platform/process/proc.h"

namespace gyre {
namespace {

constexpr int kShortTimeoutMs = 1000;

int64_t milliseconds_at(pid_t tid, uint64_t address) {
  const auto timeout = proc::read_value<timespec>(tid, address);
  return std::min<int64_t>(timeout.tv_sec, INT32_MAX) * 1000 + (timeout.tv_nsec + 999'999) / 1'000'000;
}

}  // namespace

std::optional<BlockedCall> blocked_call(pid_t pid, pid_t tid) {
  const std::string line = proc::read(pid, tid, "syscall").value_or("");
  const bool outside = line.starts_with("-1");
  const auto numbers = proc::numbers(std::string_view(line).substr(outside ? 2 : 0));
  BlockedCall call;
  if (numbers.size() != (outside ? 2 : call.arguments.size() + 3)) return std::nullopt;
  if (!outside) {
    call.number = static_cast<int64_t>(numbers[0]);
    std::copy_n(numbers.begin() + 1, call.arguments.size(), call.arguments.begin());
  }
  call.sp = numbers[numbers.size() - 2];
  call.pc = numbers.back();
  return call;
}

int64_t restarted_timeout_ms(pid_t tid, const BlockedCall& call) {
  switch (call.number) {
    case cpu::kEpollWait:
    case SYS_epoll_pwait:
      return std::max(static_cast<int>(call.arguments[3]), 0);
    case SYS_rt_sigtimedwait:
      return milliseconds_at(tid, call.arguments[2]);
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
      return milliseconds_at(tid, call.arguments[3]);
    case SYS_io_getevents:
    case SYS_io_pgetevents:
      return milliseconds_at(tid, call.arguments[4]);
    default:
      return 0;
  }
}

StopEffect effect_of_stop(pid_t tid, const BlockedCall& call) {
  constexpr int64_t kTransfers[] = {SYS_write,           SYS_writev,   SYS_pwritev2,      SYS_sendto,
                                    SYS_sendmsg,         SYS_sendmmsg, SYS_sendfile,      SYS_splice,
                                    SYS_copy_file_range, SYS_recvmmsg, SYS_io_uring_enter};
  const uint64_t receive_flags = call.number == SYS_recvfrom  ? call.arguments[3]
                                 : call.number == SYS_recvmsg ? call.arguments[2]
                                                              : 0;
  if (std::ranges::count(kTransfers, call.number) != 0 || (receive_flags & MSG_WAITALL) != 0)
    return StopEffect::kCutShort;
  return restarted_timeout_ms(tid, call) > kShortTimeoutMs ? StopEffect::kLateTimeout : StopEffect::kNone;
}

}  // namespace gyre
