// What threads waited for, and who held their locks.
//
// A wait's stack ends in a leaf such as `sys_futex`. If it is known what the thread waited for, the frame
// before the leaf names that: the wait's subject. Who held a lock is not in the stack, since it changes
// during a wait. It is in the waiting thread's `holds`.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "profiler/model/profile.h"
#include "profiler/model/wait_kind.h"

namespace gyre::model {

constexpr std::string_view kUnknownHolder = "[unknown holder]";

// The stack that ends in the subject of this one, or kNone.
uint32_t subject_of(const Profile& profile, uint32_t stack);
// Empty unless the stack is that of a wait for a lock.
std::string_view lock_of(const Profile& profile, uint32_t stack);
bool is_idle(const Profile& profile, uint32_t stack);
// "Lock", "I/O" and so on, for the stack of a wait.
std::string_view kind_of_wait(const Profile& profile, uint32_t stack);

// The stack without the libraries at its inner end, which carry out a wait but do not explain it. All of it
// if it has only the system's code.
uint32_t without_system_code(const Profile& profile, uint32_t stack);
// The name of that stack's innermost function.
std::string_view place_of(const Profile& profile, uint32_t stack);

// "worker-1 (4102)"
std::string thread_title(std::string_view name, int32_t tid);

// Shares one thread's waits among the holds that were seen during them. Holders are sampled, so each moment
// of a wait goes to the nearest hold of its lock.
class HoldIndex {
 public:
  // Takes a hold's index in the list, or kNone for time that has no hold near it.
  using Visit = absl::FunctionRef<void(uint32_t hold, double milliseconds)>;

  void add(const Hold& hold);
  void share(std::string_view lock, TimeRange wait, Visit visit);

 private:
  struct Entry {
    TimeRange time;
    uint32_t hold;
  };
  struct Timeline {
    std::vector<Entry> entries;
    bool is_settled = false;  // the entries are in order, and cover the times that they are nearest to
  };

  static void settle(Timeline& timeline);

  std::map<std::string_view, Timeline> timelines_;
  uint32_t count_ = 0;
};

// One thread of a deadlock, and what it waits for.
struct DeadlockLink {
  int32_t tid;
  Hold hold;
  std::string_view holder_place;  // where the holder itself is waiting
};
using Deadlock = std::vector<DeadlockLink>;  // each link's holder is the thread of the next

// `links` may have a thread many times. Threads that are on no cycle are left out.
std::vector<Deadlock> find_deadlocks(std::span<const DeadlockLink> links);
// A line for each link: "left (12) waits in take_b for g_b, held by right (13)".
std::vector<std::string> describe(const Deadlock& deadlock);

}  // namespace gyre::model
