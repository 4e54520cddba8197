// What gyre needs of a language's runtime: to recognise it, to walk a thread's frames, to tell what a thread
// waits for, and to say which of its native functions are plumbing.
//
// The same code runs in the library's signal handler and in the collector. So it must not allocate, lock,
// throw or call the runtime, and it reads the process only through a Memory.
#pragma once

#include <sys/types.h>

#include <new>
#include <optional>
#include <span>
#include <string_view>

#include "platform/unwind/unwinder.h"
#include "profiler/runtimes/interface/memory.h"

namespace gyre::runtimes {

struct Range {
  uintptr_t start = 0;
  uintptr_t end = 0;

  bool contains(uintptr_t address) const { return address - start < end - start; }
};

// A function of the language. Its text is UTF-8.
struct Function {
  static constexpr size_t kMaxName = 200;
  static constexpr size_t kMaxText = 504;  // of the name and the file together

  std::string_view name;
  std::string_view file;
  uint32_t line;     // where it begins
  uint8_t tier = 0;  // how its code runs: an index of Language::tiers
};

// Gives functions their numbers. A walker hands over a function's text while the function is on the stack, so
// nothing has to be read later, when it may have been freed or its process may be gone.
class Names {
 public:
  // Numbers from here on are valid for one walk only, and must not be cached.
  static constexpr uint32_t kFirstTemporary = uint32_t{1} << 31;

  // Empty if there is no room.
  virtual std::optional<uint32_t> add(const Function& function) = 0;
  // Changes when the numbers that have been given out become invalid.
  virtual uint64_t epoch() const = 0;

 protected:
  ~Names() = default;
};

struct Frame {
  uint32_t function;  // from Names
  uint32_t line;      // 0 if it is not known
  // The index of the native frame that runs it, and so shows as its caller. Generated code is replaced
  // instead. It is the number of native frames if their walk ended before it got that far.
  uint32_t native;
  uintptr_t sp;          // an address in that native frame, or 0 if it is not known
  uintptr_t scratch[2];  // for the walker's own use
};

// A thread whose native stack has just been walked.
struct Thread {
  uintptr_t pthread;                   // its pthread_t, or 0 if that is not known
  pid_t tid;                           // as its own process sees it
  std::span<const StackFrame> native;  // innermost first
  bool reached_root;
  uintptr_t& hint;  // kept for the runtime from one walk of this thread to the next, and 0 at first
  bool wants_name = false;
};

// Room for one walk. It is too large for a thread's stack, and most of it is never touched.
struct Workspace {
  static constexpr size_t kMaxFrames = 8192;

  Frame frames[kMaxFrames];
  char text[Function::kMaxText];
};

struct Walk {
  std::span<const Frame> frames = {};  // innermost first, in the Workspace
  bool is_cut = false;                 // its outer frames are missing
  bool is_lost = false;                // the thread seems to have frames, but they cannot be trusted
  bool is_partial = false;  // the native stack has calls of the interpreter inside the innermost frame
  std::string_view thread_name = {};  // the language's own, if it was wanted and found; in the Workspace
};

// Where a walk of a stack has got to.
struct Position {
  cpu::FrameState frame;
  bool is_interrupted;  // otherwise `frame.ip` is a return address
};

// A thread that is blocked on a futex, and has just been walked.
struct Sleeper {
  uintptr_t futex;
  bool is_on_semaphore;  // one of libc's, which is private to the process
  uintptr_t sp;
  uintptr_t hint;  // see Thread
};

// What that means in the language.
struct Wait {
  // A global lock is one that a thread needs in order to run the language's code, as Python's GIL.
  enum Kind : uint8_t { kUnknown, kGlobalLock, kLock, kCondition, kJoin };

  Kind kind = kUnknown;
  uintptr_t object = 0;  // the same for all who wait for one thing. A global lock keeps its owner there.
  std::string_view joined_thread = {};  // its name, if that is known
};

// The thread that holds a runtime's global lock. Both are 0 if none does.
struct LockOwner {
  uintptr_t pthread = 0;
  pid_t tid = 0;  // as the runtime has noted it: it may be missing, or be the parent's after a fork
};

// One runtime in one process. Any number of threads may walk at once.
class Runtime {
 public:
  // The thread must not run meanwhile: it is the caller, or it is blocked. If it does run, as it may when it
  // is seen from another process, the walk is still safe.
  virtual Walk walk(const Thread& thread, Memory& memory, Names& names, Workspace& room) = 0;

  // For a runtime whose generated code keeps no frame pointer, and which so has to unwind that by itself.
  // Whether `address` is in such code.
  virtual bool has_code_at(uintptr_t /*address*/, Memory& /*memory*/) { return false; }
  // Moves `position` from there to its caller, or returns false. `frame` gets what `walk` will need among its
  // native frames, or the address 0 if the frame is not to be shown.
  virtual bool leave_frame(Position& /*position*/, StackFrame& /*frame*/, Memory& /*memory*/) {
    return false;
  }
  // Leaves frames for as long as `position` is in such code, and shows them to `visit`, which returns whether
  // to go on. Returns whether it has come to a native caller.
  template <class Visit>
  bool leave_code(Position& position, Memory& memory, Visit visit) {
    do {
      StackFrame shown{};
      const bool has_left = leave_frame(position, shown, memory);
      if ((shown.address != 0 && !visit(shown)) || !has_left) return false;
    } while (has_code_at(position.frame.ip, memory));
    return true;
  }

  // The answer's text is in `text`.
  virtual Wait explain_wait(const Sleeper& /*sleeper*/, Memory& /*memory*/, std::span<char> /*text*/) const {
    return {};
  }
  // These two are about a global lock. This one is empty if the lock cannot be read.
  virtual std::optional<LockOwner> owner_of(uintptr_t /*lock*/, Memory& /*memory*/) const {
    return std::nullopt;
  }
  // Whether the thread that has this hint holds the lock. `lock` may be any address. It is never true of a
  // lock outside the runtime's module, whose memory another thread could unmap.
  virtual bool is_owner(uintptr_t /*lock*/, uintptr_t /*hint*/, Memory& /*memory*/) const { return false; }

 protected:
  ~Runtime() = default;
};

// A module that may hold a runtime, and the services of whoever has found it.
class Host {
 public:
  virtual Range module() const = 0;
  // Where the module has the function or variable that it exports under this name.
  virtual std::optional<Range> find(const char* symbol) const = 0;
  // Zeroed memory that lasts as long as the runtime is used, or null. No destructor is run for it.
  virtual void* allocate(size_t size) = 0;

  // Makes a runtime, whose constructor takes a zeroed Cache after `arguments`. Null if there is no memory.
  template <class Made, class Cache, class... Arguments>
  Made* make(const Arguments&... arguments) {
    void* place = allocate(sizeof(Made));
    auto* cache = static_cast<Cache*>(place != nullptr ? allocate(sizeof(Cache)) : nullptr);
    return cache != nullptr ? new (place) Made(arguments..., *cache) : nullptr;
  }

 protected:
  ~Host() = default;
};

struct Recognition {
  Runtime* runtime = nullptr;  // null if this version or build cannot be read
  uint16_t version = 0;        // major << 8 | minor, or 0 if it is not known
  uint8_t language = 0;        // see languages.h; 0 if the module is no runtime
};

struct Language {
  std::string_view name;  // the category of its frames
  // Empty if the module is not this language's runtime.
  std::optional<Recognition> (*recognise)(Host& host, Memory& memory);
  // Whether a native function of the runtime's module is left out of stacks that have the language's frames.
  // Its time then goes to the language's function. `function` is empty if it has no symbol.
  bool (*folds)(std::string_view module_name, std::string_view function);
  // For a runtime that keeps objects in pools which it maps by itself, and so does not get from malloc.
  struct {
    const char* symbol;         // that its module exports, or null if it has no pools
    const char* hidden_symbol;  // that only a build exports whose mappings do not show how much is in use
  } pools = {};
  // The names of the ways in which a function may run, if the runtime tells them.
  std::span<const std::string_view> tiers = {};
  // Where its functions are found. Those on the machine's stack are exact even in a copy of that.
  enum Source : uint8_t {
    kInOwnStack,
    kInFrames,       // and the names that a perf map gives to those frames are better
    kInUnwoundCode,  // see Runtime::leave_frame
  } source = kInOwnStack;
};

}  // namespace gyre::runtimes
