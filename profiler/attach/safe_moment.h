#pragma once

#include <string_view>
#include <vector>

#include "platform/remote_unwinder.h"
#include "platform/traced_thread.h"
#include "profiler/attach/target.h"

namespace gyre::attach {

// Tells from a stopped thread's stack whether it could call dlopen from where it is.
//
// It could not inside the loader, an allocator, or a function of libc that holds a lock which those need.
// Such code is known by the exported functions that lead into it, and by those that they jump to, since a
// tail call leaves no frame. That needs no symbols but the dynamic ones.
class SafeMoment {
 public:
  explicit SafeMoment(const Target& target);

  // Call before stopping threads for `obstacle`. It does the slow part.
  void prepare() { unwinder_.read_mappings_ahead(); }

  // Why not, as in "the thread was ..."; empty if it could.
  std::string_view obstacle(const TracedThread& thread);
  // The same for a call that is fit for a signal handler.
  std::string_view obstacle_to_handler(const TracedThread& thread) const;
  // One that a bare clone() has made shares another's errno and allocator cache, or has none.
  bool is_known_to_libc(const TracedThread& thread) const;

 private:
  void guard(const RemoteModule& module, bool (*is_entry)(std::string_view),
             std::vector<Range>& guarded) const;
  bool holds_loader_lock(pid_t tid, pid_t own_id) const;
  std::string_view obstacle_in(const std::vector<StackFrame>& frames, bool is_whole, bool is_waiting) const;

  const Target& target_;
  RemoteUnwinder unwinder_;
  std::vector<Range> allocator_;
  std::vector<const RemoteModule*> allocator_modules_;
  std::vector<Range> locking_;        // never
  std::vector<Range> locking_awake_;  // only while the thread waits in them
  uint32_t tid_offset_ = 0;           // in glibc's descriptor of a thread
};

}  // namespace gyre::attach
