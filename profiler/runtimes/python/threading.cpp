#include "profiler/runtimes/python/threading.h"

#include <algorithm>

#include "profiler/runtimes/python/objects.h"
#include "profiler/runtimes/python/strings.h"

namespace gyre::runtimes::python {
namespace {

constexpr uintptr_t kWord = sizeof(uintptr_t);
// The native frames from a lock's method down to the system call take less of the stack than this.
constexpr uintptr_t kBytesOfWaitingFrames = 1024;
constexpr uint64_t kMostBytesOfLockObject = 256;

// Whether `object`, which may be any word, is an object that has `part` in it or a pointer to that.
bool is_owner_of(const Layout& layout, Memory& memory, uintptr_t object, uintptr_t part) {
  uintptr_t type = 0;
  uint64_t size = 0;
  if (object == 0 || object % kWord != 0 || !memory.read(object + layout.object.type, type) ||
      !is_instance(layout, memory, type, Builtin::kType) || !memory.read(type + layout.type.size, size)) {
    return false;
  }
  size = std::min(size, kMostBytesOfLockObject);
  if (part - object < size) return true;
  const char* fields = memory.view(object, size);
  for (size_t offset = 0; fields != nullptr && offset + kWord <= size; offset += kWord) {
    if (field(fields, offset) == part) return true;
  }
  return false;
}

bool is_simple_queue(const Layout& layout, Memory& memory, uintptr_t object) {
  constexpr std::string_view kName = "_queue.SimpleQueue";
  uintptr_t type = 0;
  uintptr_t name = 0;
  const char* text =
      memory.read(object + layout.object.type, type) && memory.read(type + layout.type.name, name)
          ? memory.view(name, kName.size())
          : nullptr;
  return text != nullptr && std::string_view(text, kName.size()) == kName;
}

}  // namespace

std::string_view read_thread_name(const Layout& layout, Memory& memory, uintptr_t outermost_frame,
                                  std::span<char> out) {
  ObjectReader objects(layout, memory, out);
  if (objects.threading_function(outermost_frame) != "_bootstrap") return {};
  return objects.string(objects.attribute(objects.first_argument(outermost_frame), "_name"));
}

Wait explain_semaphore(const Layout& layout, Memory& memory, const Sleeper& sleeper,
                       uintptr_t innermost_frame, std::span<char> text) {
  ObjectReader objects(layout, memory, text);
  const std::string_view function = objects.threading_function(innermost_frame);
  const uintptr_t self = objects.first_argument(innermost_frame);
  if (function == "wait") return {Wait::kCondition, self};
  if (function == "_shutdown") return {Wait::kJoin};
  if (function == "join" || function == "_wait_for_tstate_lock")
    return {Wait::kJoin, self, objects.string(objects.attribute(self, "_name"))};

  // From 3.13 on, a thread can park on a semaphore in its own stack. The word before that is the address of
  // what it waits for, which in a plain lock comes just after the object's header.
  const bool is_parked = layout.minor >= 13 && sleeper.futex - sleeper.sp < kBytesOfWaitingFrames;
  const uintptr_t part = is_parked ? objects.word(sleeper.futex - kWord) : sleeper.futex;
  if (part == 0) return {};
  // Otherwise the method that waits has saved the address of its object somewhere on the stack.
  uintptr_t object = part - layout.object.size;
  for (uintptr_t offset = 0; !is_owner_of(layout, memory, object, part); offset += kWord) {
    if (offset == kBytesOfWaitingFrames) return {};
    object = objects.word(sleeper.sp + offset);
  }
  return {is_simple_queue(layout, memory, object) ? Wait::kCondition : Wait::kLock, object};
}

}  // namespace gyre::runtimes::python
