#pragma once

#include <map>

#include "profiler/collector/sources/waits/libc_functions.h"
#include "profiler/collector/sources/waits/seen_wait.h"

namespace gyre::collector {

// What a futex word is a part of.
struct FutexWait {
  enum Kind : uint8_t {
    kLock,
    kCondition,
    kSemaphore,
    kBarrier,
    kJoin,  // of the thread that the blocker's `read_owner` gives
    kBare,  // not glibc's
    // The rest are known to a language's runtime.
    kGlobalLock,
    kScriptLock,
    kScriptJoin,
  };

  Kind kind;
  uintptr_t object;  // where the lock or the like begins, if that is known, and else the word
  std::optional<Blocker> blocker = {};
  bool has_value_of_lock = false;  // the word is 2, which marks a contended lock in most libraries
  std::string joined_thread = {};  // its name, for kScriptJoin
};

// Tells futex waits apart, by the function of glibc that waits, the call's arguments and the memory around
// the word. All three must agree before that memory is taken to name an owner.
class FutexInspector {
 public:
  // Empty if the call is no wait on a futex.
  std::optional<FutexWait> inspect(LiveProcess& process, const LiveThread& thread, const SeenWait& wait);

 private:
  const LibcFunctions& functions_of(const std::shared_ptr<Module>& module);

  std::map<std::weak_ptr<Module>, LibcFunctions, std::owner_less<>> functions_;
};

}  // namespace gyre::collector
