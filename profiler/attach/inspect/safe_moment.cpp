#include "profiler/attach/inspect/safe_moment.h"

#include <linux/futex.h>
#include <pthread.h>

#include <algorithm>
#include <set>

#include "platform/cpu/code_search.h"
#include "platform/cpu/thread_layout.h"
#include "profiler/buffer/arrival.h"

namespace gyre::attach {
namespace {

bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

bool enters_allocator(std::string_view name) {
  if (name.starts_with("__libc_")) name.remove_prefix(std::strlen("__libc_"));
  return name == "free" || name == "cfree" ||
         starts_with_any(name, {"malloc",        "calloc",       "realloc", "memalign", "posix_memalign",
                                "aligned_alloc", "valloc",       "pvalloc", "mallinfo", "mallopt",
                                "free_sized",    "free_aligned", "_Znw",    "_Zna",     "_Zdl",
                                "_Zda",          "mallctl",      "rallocx", "xallocx",  "dallocx",
                                "sdallocx",      "je_",          "tc_",     "mi_"});
}

// The libc functions that hold a lock which dlopen may need: the allocator's, the loader's, or the lock on
// the list of threads, fork handlers, exit handlers or files. The files' lock matters because a fork in
// another thread holds the fork handlers' lock while it waits for that one.
bool takes_locks(std::string_view name) {
  return name == "fork" || name == "abort" ||
         starts_with_any(name,
                         {"dl", "_dl_catch", "__register_atfork", "__cxa_finalize", "pthread_create",
                          "pthread_detach", "pthread_exit", "setuid", "setgid", "seteuid", "setegid", "setre",
                          "setgroups", "__cxa_at", "on_exit", "_IO_flush_all", "_IO_link_in", "_IO_un_link"});
}

// The libc functions that hold such a lock only while they run, and not while they wait. A join frees the
// other thread's stack after its wait, and exit holds a lock between the exit handlers.
bool takes_locks_when_awake(std::string_view name) {
  return name == "exit" ||
         starts_with_any(name, {"pthread_join", "pthread_tryjoin", "pthread_timedjoin", "pthread_clockjoin"});
}

bool is_in(const std::vector<Range>& ranges, uint64_t address) {
  return std::ranges::any_of(ranges, [&](const Range& range) { return range.contains(address); });
}

// Whether the thread is asleep in a system call, other than on one of libc's internal locks. Those locks use
// the plain futex wait, while condition variables and joins use FUTEX_WAIT_BITSET.
bool is_waiting(const TracedRegisters& registers) {
  return registers.is_interrupted_call() &&
         (registers.system_call() != SYS_futex ||
          (registers.system_call_arguments()[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET);
}

}  // namespace

SafeMoment::SafeMoment(const Target& target) : target_(target), unwinder_(target.pid()) {
  for (const RemoteModule& module : target.modules()) {
    if (&module == target.library() || !module.find("malloc")) continue;
    guard(module, enters_allocator, allocator_);
    // A small library that defines malloc is taken to be an allocator as a whole, since it has other entry
    // points and threads of its own. A large one is the program's own code with an allocator linked in.
    constexpr size_t kMostFunctions = 20'000;
    if (&module != &target.libc() && module.file_name().find(".so") != std::string_view::npos &&
        module.function_starts().size() < kMostFunctions) {
      allocator_modules_.push_back(&module);
    }
  }
  for (const RemoteModule* module : std::set{&target.libc(), &target.thread_library()}) {
    guard(*module, takes_locks, locking_);
    guard(*module, takes_locks_when_awake, locking_awake_);
  }
  if (&target.thread_library() != &target.libc()) tid_offset_ = cpu::kOldThreadIdOffset;
  // glibc exports this for debuggers. It gives the size, count and offset of the tid in a thread's
  // descriptor.
  if (const auto field = target.libc().find("_thread_db_pthread_tid"))
    tid_offset_ = read_value<std::array<uint32_t, 3>>(target.reader(), field->start)[2];
}

// Adds to `guarded` the exported functions that `is_entry` picks, and every function that they jump to.
void SafeMoment::guard(const RemoteModule& module, bool (*is_entry)(std::string_view),
                       std::vector<Range>& guarded) const {
  const std::vector<uint64_t> starts = module.function_starts();
  std::vector<Range> waiting;
  for (const RemoteModule::Symbol& symbol : module.exported_functions()) {
    // Skip a symbol that an earlier attach has redirected to libgyre.so. A thread that is inside such a
    // function is recognised by the wrapper's frame on its stack.
    if (is_entry(symbol.name) && module.contains(symbol.place.start)) waiting.push_back(symbol.place);
  }
  for (std::set<uint64_t> seen; !waiting.empty();) {
    const Range function = waiting.back();
    waiting.pop_back();
    if (!seen.insert(function.start).second) continue;
    guarded.push_back(function);
    const auto code = read_array<uint8_t>(target_.reader(), function.start, function.end - function.start);
    for (const uint64_t destination : cpu::possible_jump_destinations(code, function.start)) {
      const auto start = std::ranges::lower_bound(starts, destination);
      if (starts.end() - start >= 2 && *start == destination) waiting.push_back({*start, start[1]});
    }
  }
}

bool SafeMoment::is_known_to_libc(const TracedThread& thread) const {
  const pid_t own_id = proc::own_id(target_.pid(), thread.tid()).value_or(thread.tid());
  const uint64_t descriptor =
      cpu::descriptor_of(proc::WordReader{thread.tid()}, thread.registers().thread_pointer());
  return tid_offset_ == 0 || read_value<pid_t>(thread.tid(), descriptor + tid_offset_) == own_id;
}

bool SafeMoment::holds_loader_lock(pid_t tid) const {
  const pid_t own_id = proc::own_id(target_.pid(), tid).value_or(tid);
  return std::ranges::any_of(target_.loader_locks(), [&](uint64_t lock) {
    return read_value<pthread_mutex_t>(tid, lock).__data.__owner == own_id;
  });
}

std::string_view SafeMoment::obstacle_to_handler(const TracedThread& thread) const {
  const uint64_t pc = thread.registers().pc();
  if (target_.stub().contains(pc) && !target_.stub().is_transferring(pc))
    return "returning from an earlier attach";
  if (thread.signal_mask() == buffer::kScriptMask) return "in use by another gyre";
  if (thread.is_in_restartable_sequence()) return "in a restartable sequence";
  if (!is_known_to_libc(thread)) return "not one that glibc has made";
  return cpu::CallStub::obstacle(thread.tid());
}

std::string_view SafeMoment::obstacle(const TracedThread& thread) {
  if (const std::string_view found = obstacle_to_handler(thread); !found.empty()) return found;
  if (holds_loader_lock(thread.tid())) return "holding the loader's lock";
  cpu::Registers registers = thread.registers().for_unwinding();
  while (target_.stub().is_transferring(registers.ip()))
    registers = cpu::CallStub::before_transfer(
        registers, read_value<cpu::CallStub::TransferFrame>(thread.tid(), registers.sp()));
  std::vector<StackFrame> frames;
  const bool is_whole = unwinder_.walk(thread.tid(), registers, frames);
  return obstacle_in(frames, is_whole, is_waiting(thread.registers()));
}

std::string_view SafeMoment::obstacle_in(const std::vector<StackFrame>& frames, bool is_whole,
                                         bool is_waiting) const {
  const RemoteModule* library = target_.library();
  for (const StackFrame& frame : frames) {
    const auto holds_frame = [&](const RemoteModule* module) { return module->contains(frame.address); };
    if (holds_frame(&target_.loader())) return "in the dynamic loader";
    // A frame in an allocator's library is allowed if the thread is asleep, because a sanitizer's library
    // also wraps the calls in which a program waits.
    if (is_in(allocator_, frame.address) ||
        (!is_waiting && std::ranges::any_of(allocator_modules_, holds_frame)))
      return "in the allocator";
    if (is_in(locking_, frame.address) || (!is_waiting && is_in(locking_awake_, frame.address)))
      return "in a function of libc that holds a lock";
    if (library != nullptr && holds_frame(library) && &frame - frames.data() < (is_waiting ? 1 : 8))
      return "in libgyre.so";
  }
  if (is_waiting) return "";
  const auto in_libc = [&](const StackFrame& frame) { return target_.is_in_libc(frame.address); };
  if (frames.empty() || (!is_whole && in_libc(frames.back()))) return "on a stack that cannot be walked";
  return std::ranges::all_of(frames, in_libc) ? "beginning or ending" : "";
}

}  // namespace gyre::attach
