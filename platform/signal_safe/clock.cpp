#include "platform/signal_safe/clock.h"

#include <fcntl.h>
#include <sys/auxv.h>

#include <algorithm>
#include <charconv>

#include "platform/elf/loaded_image.h"
#include "platform/signal_safe/syscall.h"

namespace gyre::clock {
namespace {

using GetTime = int (*)(clockid_t, timespec*);

int ask_kernel(clockid_t clock, timespec* time) {
  return static_cast<int>(sys::call(SYS_clock_gettime, clock, time));
}
int find_vdso_and_ask(clockid_t clock, timespec* time);

std::atomic<GetTime> get_time = find_vdso_and_ask;

int find_vdso_and_ask(clockid_t clock, timespec* time) {
  const uintptr_t vdso = getauxval(AT_SYSINFO_EHDR);
  void* function = vdso == 0 ? nullptr : LoadedImage(vdso).find(cpu::kVdsoClockFunction);
  get_time = function != nullptr ? reinterpret_cast<GetTime>(function) : ask_kernel;
  return get_time.load()(clock, time);
}

int64_t read_cpu_clock(clockid_t clock) {
  timespec time{};
  return ask_kernel(clock, &time) == 0 ? from_timespec(time) : -1;
}

int64_t read_clock(clockid_t clock) {
  timespec time{};
  get_time.load(std::memory_order_relaxed)(clock, &time);
  return from_timespec(time);
}

}  // namespace

int64_t now() {
  return read_clock(is_coarse() ? CLOCK_MONOTONIC_COARSE : CLOCK_MONOTONIC) +
         shift.load(std::memory_order_relaxed);
}

// The coarse clocks advance together, at each tick. A tick between the readings shows in the third one.
int64_t epoch() {
  for (int tries_left = 3;; --tries_left) {
    const int64_t monotonic = read_clock(CLOCK_MONOTONIC_COARSE);
    const int64_t wall = read_clock(CLOCK_REALTIME_COARSE);
    if (read_clock(CLOCK_MONOTONIC_COARSE) == monotonic || tries_left == 0) return wall - monotonic;
  }
}

// The file's first line is "monotonic SECONDS NANOSECONDS".
std::optional<int64_t> namespace_offset() {
  const sys::Descriptor file(
      sys::call(SYS_openat, AT_FDCWD, "/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC));
  char text[128];
  const long size = sys::call(SYS_read, file.get(), text, sizeof text);
  if (size <= 0) return std::nullopt;
  const char* const end = text + size;
  const char* next = std::find<const char*>(text, end, ' ');
  timespec offset{};
  for (long* number : {&offset.tv_sec, &offset.tv_nsec})
    next = std::from_chars(std::find_if(next, end, [](char byte) { return byte != ' '; }), end, *number).ptr;
  return from_timespec(offset);
}

int64_t tick() {
  static std::atomic<int64_t> known;
  if (known.load(std::memory_order_relaxed) == 0) {
    timespec resolution = to_timespec(4 * kMillisecond);
    sys::call(SYS_clock_getres, CLOCK_MONOTONIC_COARSE, &resolution);
    known = from_timespec(resolution);
  }
  return known.load(std::memory_order_relaxed);
}

int64_t thread_cpu_time() { return read_cpu_clock(CLOCK_THREAD_CPUTIME_ID); }

int64_t thread_ticked_time() { return read_cpu_clock(thread_cpu_clock(0) - 2); }

int64_t thread_user_time() { return read_cpu_clock(thread_cpu_clock(0) - 1); }

int64_t process_cpu_time(pid_t pid) { return read_cpu_clock(thread_cpu_clock(pid) - 4); }

}  // namespace gyre::clock
