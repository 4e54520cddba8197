#include "platform/process/process_stat.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <charconv>

#include "platform/process/proc.h"
#include "platform/signal_safe/clock.h"

namespace gyre::proc {
namespace {

std::optional<Stat> parse_stat(const std::optional<std::string>& text) {
  // Fields are numbered as in proc(5). The second is the name, which may hold any character.
  enum : uint8_t {
    kState = 3,
    kParent = 4,
    kSystemTime = 15,
    kChildrenUserTime = 16,
    kChildrenSystemTime = 17,
    kThreads = 20,
    kIsAsleep = 35,
    kExitCode = 52,
  };
  const size_t name_end = text ? text->rfind(") ") : std::string::npos;
  if (!text || name_end == std::string::npos) return std::nullopt;
  int64_t fields[kExitCode + 1] = {};
  size_t space = name_end + 1;
  for (int place = kState; place <= kExitCode && space != std::string::npos; ++place) {
    std::from_chars(text->data() + space + 1, text->data() + text->size(), fields[place]);
    space = text->find(' ', space + 1);
  }
  const int64_t unit = clock::kSecond / sysconf(_SC_CLK_TCK);
  // To a reader that may not trace the process, both the exit code and kIsAsleep are 0.
  const bool tells_status = (*text)[name_end + 2] == 'Z' && fields[kThreads] == 1 && fields[kIsAsleep] != 0;
  return Stat{static_cast<pid_t>(fields[kParent]), fields[kSystemTime] * unit,
              (fields[kChildrenUserTime] + fields[kChildrenSystemTime]) * unit,
              tells_status ? std::optional<int>(fields[kExitCode]) : std::nullopt};
}

}  // namespace

std::optional<Stat> stat(pid_t pid) { return parse_stat(read(pid, "stat")); }

std::optional<Stat> stat(pid_t pid, pid_t tid) { return parse_stat(read(pid, tid, "stat")); }

std::optional<int> wait_status_of(int pidfd) {
  // The first version of struct pidfd_info, which older headers lack.
  struct Info {
    uint64_t mask;
    uint64_t control_group;
    uint32_t ids[11];
    int32_t wait_status;
  };
  constexpr uint64_t kExit = 1 << 3;
  Info info{kExit, 0, {}, 0};
  if (ioctl(pidfd, _IOWR(0xFF, 11, Info), &info) != 0 || (info.mask & kExit) == 0) return std::nullopt;
  return info.wait_status;
}

}  // namespace gyre::proc
