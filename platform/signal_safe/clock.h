#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <ctime>
#include <optional>

// All times are nanoseconds, and all instants are on the collector's CLOCK_MONOTONIC.
namespace gyre::clock {

constexpr int64_t kMicrosecond = 1'000;
constexpr int64_t kMillisecond = 1'000'000;
constexpr int64_t kSecond = 1'000'000'000;

constexpr int64_t from_timespec(const timespec& time) { return time.tv_sec * kSecond + time.tv_nsec; }
constexpr timespec to_timespec(int64_t time) { return {time / kSecond, time % kSecond}; }

// Asks the vDSO directly, past any library that replaces clock_gettime.
int64_t now();

// What `now` adds to this process's CLOCK_MONOTONIC. It is 0 unless the process is in another time namespace
// than the collector.
inline constinit std::atomic<int64_t> shift = 0;

// The wall time at which this process's CLOCK_MONOTONIC was zero, exactly. Two processes get the same value
// unless their time namespaces differ, or the wall clock has been set between the two calls.
int64_t epoch();

// How far this process's time namespace puts CLOCK_MONOTONIC ahead of the machine's. Empty without /proc.
std::optional<int64_t> namespace_offset();

// Once coarse, it reads no hardware counter and makes no system call, at the price of a tick's precision.
inline constinit std::atomic<bool> has_become_coarse = false;
inline void become_coarse() { has_become_coarse = true; }
inline bool is_coarse() { return has_become_coarse.load(std::memory_order_relaxed); }

// The period of the kernel's timer tick: no CPU timer fires more often.
int64_t tick();

// The CPU time of a thread of this process, by the kernel's encoding of clock ids. 0 is the caller.
constexpr clockid_t thread_cpu_clock(pid_t tid) {
  return static_cast<clockid_t>(~static_cast<uint32_t>(tid) << 3 | 6);
}

// The calling thread's CPU time: exactly; as counted in whole ticks; and the part of that in user mode.
// Negative if the process may not ask.
int64_t thread_cpu_time();
int64_t thread_ticked_time();
int64_t thread_user_time();
// The CPU time of all the threads of any process. Negative if there is no such process.
int64_t process_cpu_time(pid_t pid);

}  // namespace gyre::clock
