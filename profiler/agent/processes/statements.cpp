#include "profiler/agent/processes/statements.h"

#include <sys/auxv.h>

#include <cstring>

#include "platform/signal_safe/clock.h"
#include "profiler/agent/connection/connection.h"

namespace gyre::agent {
namespace {

using buffer::EventKind;

constexpr size_t kLongestTitle = 1024;

// Where the kernel put the first argument, and where programs write their titles. Null if not known.
const char* title;

uint64_t cpu_time_in(const rusage& usage) {
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * clock::kSecond +
         (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * clock::kMicrosecond;
}

void post_clocks(EventKind kind, uint32_t detail) {
  rusage children{};
  sys::call(SYS_getrusage, RUSAGE_CHILDREN, &children);
  post({.kind = kind,
        .tid = detail,
        .value = static_cast<uint64_t>(std::max<int64_t>(clock::process_cpu_time(0), 0)),
        .size = cpu_time_in(children)});
}

// exec answers a bad pointer with EFAULT, so reading its arguments must not crash.
class PageCheck {
 public:
  bool can_read(const void* pointer) {
    const uintptr_t page = cpu::page_start(sys::to_word(pointer));
    if (page == 0 || (page != readable_ && sys::probe_page(page) != 1)) return false;
    readable_ = page;
    return true;
  }

 private:
  uintptr_t readable_ = 0;
};

// Posts the words in pieces, since the caller may have only a small stack.
void post_words(buffer::Event event, char* const* words) {
  char piece[buffer::kCommandPiece];
  size_t size = 0;
  const auto flush = [&] {
    event.text = {piece, size};
    const bool is_posted = post(event);
    event.value += std::exchange(size, 0);
    return is_posted && event.value <= buffer::kLongestCommand;
  };
  for (PageCheck list, text; list.can_read(words) && *words != nullptr; ++words) {
    for (const char* byte = *words; text.can_read(byte); ++byte) {
      piece[size++] = *byte;
      if (size == sizeof piece && !flush()) return;
      if (*byte == '\0') break;
    }
  }
  flush();
}

bool has_own_channel() { return connection.open && !is_vfork_child(); }

}  // namespace

void state_start(bool is_fork) { post_clocks(EventKind::kProgramStart, is_fork ? 1 : 0); }

void state_arguments(char* const* arguments) {
  // An earlier constructor may have moved the arguments off the first stack, where they last for ever.
  const uintptr_t first = sys::to_word(arguments[0]);
  if (first > sys::to_word(arguments) && first <= getauxval(AT_EXECFN)) title = arguments[0];
  post_words({EventKind::kArguments}, arguments);
}

void state_next_arguments(pid_t pid, int64_t since, char* const* arguments) {
  if (!connection.open) return;
  post_words({.kind = EventKind::kNextArguments,
              .tid = static_cast<uint32_t>(pid),
              .size = static_cast<uint64_t>(since)},
             arguments);
}

void state_exec() {
  if (has_own_channel()) post_clocks(EventKind::kProgramEnd, buffer::kNoExitCode);
}

void state_exit(int code) {
  if (!has_own_channel()) return;
  if (title != nullptr) post({.kind = EventKind::kTitle, .text = {title, strnlen(title, kLongestTitle)}});
  post_clocks(EventKind::kProgramEnd, code & 0xff);
}

void state_child_reaped(pid_t child, int wait_status, const rusage& usage) {
  if (!has_own_channel()) return;
  post({.kind = EventKind::kChildReaped,
        .tid = static_cast<uint32_t>(child),
        .value = cpu_time_in(usage),
        .size = static_cast<uint32_t>(wait_status)});
}

}  // namespace gyre::agent
