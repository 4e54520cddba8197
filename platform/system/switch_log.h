#pragma once

#include <optional>

#include "platform/system/perf_ring.h"

namespace gyre {

// The moments at which one thread of another process left a CPU or got one, from perf's context-switch
// records. They need no privilege, never interrupt the thread, and carry no stack.
class SwitchLog {
 public:
  struct Switch {
    enum Kind : uint8_t { kIn, kBlocked, kPreempted };

    int64_t time;
    Kind kind;
  };
  static constexpr size_t kBytesOfSwitch = 16;

  // All the logs together keep to a quarter of the memory that this user may lock for perf, since the clocks
  // need it more. This is the part of that quarter which is free.
  static double free_share();

  // `bytes` is rounded up to a power of two. Null if that does not fit, or the kernel refuses. Ask
  // PerfClocks::refusal first, since a sandbox may kill whoever tries.
  static std::unique_ptr<SwitchLog> open(pid_t pid, pid_t tid, size_t bytes);
  SwitchLog(const SwitchLog&) = delete;
  ~SwitchLog();

  size_t capacity() const { return ring_->capacity(); }
  bool is_empty() const { return ring_->unread_bytes() == 0; }
  // If so, the kernel may have dropped the latest switches.
  bool is_full() const { return capacity() - ring_->unread_bytes() <= 4 * kBytesOfSwitch; }

  // The oldest unread switch, unless it is later than `time`.
  std::optional<Switch> take_until(int64_t time);

 private:
  explicit SwitchLog(std::unique_ptr<PerfRing> ring);

  const std::unique_ptr<PerfRing> ring_;
};

}  // namespace gyre
