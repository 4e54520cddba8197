#pragma once

#include <string_view>
#include <vector>

#include "platform/trace/traced_thread.h"
#include "profiler/attach/inspect/target.h"
#include "profiler/stacks/remote_unwinder.h"

namespace gyre::attach {

// Decides from a stopped thread's stack whether it is at a safe moment: one at which it can call dlopen.
//
// It cannot while it is inside the dynamic loader, an allocator, or a libc function that holds a lock which
// those need. Such code is recognised by the exported functions that lead into it, and by the functions that
// they jump to, since a tail call leaves no frame. So only dynamic symbols are needed.
class SafeMoment {
 public:
  explicit SafeMoment(const Target& target);

  // Reads the process's mappings, which is slow. Call it before stopping a thread for `obstacle`.
  void prepare() { unwinder_.prepare(); }

  // Why the thread cannot call dlopen now, in words that complete "the thread was ...". Empty if it can.
  std::string_view obstacle(const TracedThread& thread);
  // Why the thread cannot even call an async-signal-safe function now. Empty if it can.
  std::string_view obstacle_to_handler(const TracedThread& thread) const;
  // False for a thread made by a bare clone(). It shares another thread's errno and malloc cache, or has
  // none, so it must not call libc.
  bool is_known_to_libc(const TracedThread& thread) const;

 private:
  void guard(const RemoteModule& module, bool (*is_entry)(std::string_view),
             std::vector<Range>& guarded) const;
  bool holds_loader_lock(pid_t tid) const;
  std::string_view obstacle_in(const std::vector<StackFrame>& frames, bool is_whole, bool is_waiting) const;

  const Target& target_;
  stacks::RemoteUnwinder unwinder_;
  std::vector<Range> allocator_;
  std::vector<const RemoteModule*> allocator_modules_;
  std::vector<Range> locking_;        // libc functions that are never safe to call dlopen from
  std::vector<Range> locking_awake_;  // libc functions that are safe only while the thread sleeps
  uint32_t tid_offset_ = 0;           // the offset of the thread id in glibc's thread descriptor
};

}  // namespace gyre::attach
