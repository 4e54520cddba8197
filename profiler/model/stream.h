#pragma once

#include <functional>

#include "profiler/model/profile.h"

namespace gyre::model {

// A profile that need not fit in memory. `profile()` has one file and one process at a time, and only the
// thread that is being read has any spans, markers, allocations or stacks. The tables of functions,
// libraries, categories and frames only grow, so their indexes hold throughout.
class Stream {
 public:
  // Takes one part of a thread's spans, markers and allocations. Over all the parts, spans and allocations
  // are in order of time. If `stacks_end`, the table of stacks is emptied afterwards: that is so for the last
  // part, and whenever the table has outgrown its share of memory.
  using Visit = std::function<void(const Thread& part, bool stacks_end)>;

  enum List : uint8_t { kHolds, kSpans, kMarkersAndAllocations, kLists };

  virtual ~Stream() = default;

  // The file's losses are complete once every thread has been read.
  virtual const Profile& profile() const = 0;
  // Moves to the next process, or at first to the first, of which there always is one.
  virtual bool next_process() = 0;
  // Call it once for each of the process's threads.
  virtual void read(uint32_t thread, const Visit& visit) = 0;
  // Goes over one list of the thread that was read last once more, for formats that keep the stacks apart.
  // The other lists of a part mean nothing. A stack's index now counts through all the tables that `read`
  // gave, and cannot be looked up.
  virtual void read_again(List list, const std::function<void(const Thread& part)>& visit) = 0;
};

}  // namespace gyre::model
