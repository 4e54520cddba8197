#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "platform/unique_fd.h"

namespace gyre {

// Makes perf clocks: perf events that signal a thread of another process after each interval of its CPU time.
// They fire only while the thread is in user mode, so they never interrupt a system call. This needs no
// privilege, and the other process holds no descriptor. If this process dies, the clocks stop.
class PerfClocks {
 public:
  struct Unmap {
    void operator()(void* page) const;
  };
  // A one-page mapping of the event, which keeps it alive after its descriptor is closed.
  using Clock = std::unique_ptr<void, Unmap>;

  PerfClocks();

  // The `si_fd` of every clock's signal, by which a thread tells those signals from the program's own.
  int signal_descriptor() const { return slot_.get(); }

  // Why the system refuses perf events, if it does. The first call takes some milliseconds.
  const std::optional<std::string>& refusal();

  // Null if this thread cannot have one, as when locked memory has run out.
  Clock start(pid_t pid, pid_t tid, int64_t interval, int signal);

 private:
  UniqueFd placeholder_;
  UniqueFd slot_;  // holds each event while it is set up, since that number becomes its `si_fd`
  bool probed_ = false;
  std::optional<std::string> refusal_;
  // While any perf event exists the kernel keeps its hooks in place, which makes opening another quick.
  UniqueFd kept_open_;
};

}  // namespace gyre
