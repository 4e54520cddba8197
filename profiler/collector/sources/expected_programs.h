#pragma once

#include <sys/types.h>

#include <map>

#include "profiler/collector/history/history.h"

namespace gyre::collector {

// Counts the programs that processes of the recording have run, and that were never seen. Such a program
// cannot say so itself, so the process that runs it announces it. The announcement and the program's hello
// come by different ways, in either order.
//
// Pids are as the processes see them, and minus a pid stands for any child of that process.
// `since` is a time before the program began.
class ExpectedPrograms {
 public:
  void expect(pid_t pid, int64_t since, int64_t now);
  // An exec has failed at `time`. A later program of the process may have been announced already.
  void cancel(pid_t pid, int64_t time);
  // The program has said hello, or has been found from outside. Its parent may have announced it as any
  // child.
  void note_program(pid_t pid, pid_t parent, int64_t time, int64_t now);

  // Gives up on those that are long overdue, and counts them in the history. Call it only when no hello is
  // waiting to be read.
  void give_up_on_overdue(History& history, int64_t now);
  // How many of the others began in `window`, and have ended or have had the time to join.
  uint64_t count_missing(const Window& window) const;

 private:
  struct Event {
    int64_t time;
    int64_t learned;  // when the collector heard of it, which is much later if it was held up
  };

  void note_hello(pid_t pid, int64_t time, int64_t now);

  std::multimap<pid_t, Event> expected_;
  std::map<pid_t, Event> last_hellos_;
  int64_t next_sweep_ = 0;
};

}  // namespace gyre::collector
