#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "platform/unique_fd.h"

namespace gyre {

// Makes clocks that signal a thread of another process at each interval of its CPU time, but only when it
// is in user mode, and so never inside a system call. That needs no privilege, and that process holds
// no descriptor. If this process dies, the clocks stop.
class PerfClocks {
 public:
  struct Unmap {
    void operator()(void* page) const;
  };
  // A one-page mapping, which keeps the event alive with no descriptor here either.
  using Clock = std::unique_ptr<void, Unmap>;

  PerfClocks();

  // The `si_fd` of every signal, by which the thread tells it from others.
  int signal_descriptor() const { return slot_.get(); }

  // Why the system refuses perf events, if it does. The first call takes some milliseconds.
  const std::optional<std::string>& refusal();

  // Null if this thread cannot have one, as when locked memory has run out.
  Clock start(pid_t pid, pid_t tid, int64_t interval, int signal);

 private:
  UniqueFd placeholder_;
  UniqueFd slot_;
  bool probed_ = false;
  std::optional<std::string> refusal_;
  // While any event exists the kernel keeps its hooks in place, and opening another is quick.
  UniqueFd kept_open_;
};

}  // namespace gyre
