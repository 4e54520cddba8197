#include "platform/signal_safe/clock.h"

#include <sys/auxv.h>

#include "platform/signal_safe/loaded_image.h"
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
  void* function = vdso == 0 ? nullptr : LoadedImage(vdso).find("__vdso_clock_gettime");
  get_time = function != nullptr ? reinterpret_cast<GetTime>(function) : ask_kernel;
  return get_time.load()(clock, time);
}

int64_t read_cpu_clock(clockid_t clock) {
  timespec time{};
  return ask_kernel(clock, &time) == 0 ? from_timespec(time) : -1;
}

}  // namespace

int64_t now() {
  timespec time{};
  get_time.load(std::memory_order_relaxed)(is_coarse() ? CLOCK_MONOTONIC_COARSE : CLOCK_MONOTONIC, &time);
  return from_timespec(time);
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

}  // namespace gyre::clock
