#include "profiler/buffer/patience.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <string_view>
#include <utility>

#include "platform/signal_safe/syscall.h"

namespace gyre::buffer {
namespace {

constexpr int64_t kLongestUsualTurn = clock::kSecond;

// Whether the process's main thread is running, or waits for a CPU or for the disk.
bool is_held_up(pid_t pid) {
  char path[32] = "/proc/";
  std::ranges::copy("/stat", std::to_chars(std::ranges::find(path, '\0'), std::end(path), pid).ptr);
  const sys::Descriptor file(sys::call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC));
  char start[64];
  const std::string_view stat(start, std::max(sys::call(SYS_read, file.get(), start, sizeof start), 0L));
  return stat.find(") R ") != stat.npos || stat.find(") D ") != stat.npos;
}

}  // namespace

bool Patience::lasts(Sign sign) {
  const int64_t now = clock::now();
  // A long gap between two calls means that the caller was stopped or frozen. The collector may have been
  // too, so that time is not counted.
  const int64_t waited = std::min(now - std::exchange(last_look_, now), 2 * kTimeBetweenLooks);
  silence_ = sign == Sign::kNone ? silence_ + waited : 0;
  stall_ = sign == Sign::kAdvance ? 0 : stall_ + waited;
  if (sign != Sign::kNone) has_slept_ = false;
  if (collector_ > 0 && silence_ > kLongestUsualTurn) {
    const int64_t cpu_time = clock::process_cpu_time(collector_);
    const bool has_run = cpu_time > std::exchange(cpu_time_, cpu_time);
    const bool is_awake = is_held_up(collector_);
    // A collector that runs, sleeps and gives no sign is not in a long turn: it has dropped this process.
    has_slept_ = has_slept_ || !is_awake;
    if (has_run && !has_slept_) stall_ = 0;
    if (has_run || is_awake) silence_ = kLongestUsualTurn;
  }
  return silence_ < kLongestSilence && stall_ < kLongestStall;
}

}  // namespace gyre::buffer
