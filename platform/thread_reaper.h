#pragma once

#include <sys/types.h>

#include <thread>

namespace gyre {

// Keep one while seizing threads of a process of which another is traced already.
//
// An exec kills the process's other threads, and waits until their tracer has heard of that. Meanwhile it
// holds a lock that PTRACE_SEIZE waits for. So a thread of this one's own listens for those deaths.
class ThreadReaper {
 public:
  explicit ThreadReaper(pid_t pid);

 private:
  std::jthread thread_;
};

}  // namespace gyre
