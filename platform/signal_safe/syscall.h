#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/types.h>

#include <cerrno>
#include <cstddef>
#include <type_traits>

#include "platform/cpu/architecture.h"
#include "platform/cpu/raw_syscall.h"
#include "platform/cpu/valgrind.h"
#include "platform/signal_safe/sandbox.h"

// The one way into the kernel for code that runs in the profiled process.
namespace gyre::sys {

template <class T>
uint64_t to_word(T value) {
  if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
    return reinterpret_cast<uintptr_t>(value);
  } else {
    return static_cast<uint64_t>(value);
  }
}

// Returns -errno on failure, and -ENOSYS without trying if the program's seccomp filters object.
template <class... Args>
long call(long number, Args... args) {
  const cpu::SyscallArguments arguments{to_word(args)...};
  return sandbox::allows(number, arguments) ? cpu::raw_syscall(number, arguments) : -ENOSYS;
}

inline pid_t thread_id() { return static_cast<pid_t>(call(SYS_gettid)); }
inline pid_t process_id() { return static_cast<pid_t>(call(SYS_getpid)); }

// Null on failure.
inline char* map(void* address, size_t size, int protection, int flags, int fd = -1, size_t offset = 0) {
  const long result = call(SYS_mmap, address, size, protection, flags, fd, offset);
  return result < 0 ? nullptr : reinterpret_cast<char*>(result);
}

// Returns 1 if the page that holds `address` can be read, 0 if not, and -1 if a sandbox forbids asking. It
// calls rt_sigprocmask with an invalid `how`: the kernel reads the signal set before it checks `how`, so the
// error tells, and nearly every sandbox allows that call.
inline int probe_page(uintptr_t address) {
  const uintptr_t page = cpu::page_start(address);
  // Valgrind would print a warning for each invalid `how`, so use madvise under it.
  if (cpu::runs_on_valgrind()) [[unlikely]] {
    if (call(SYS_madvise, page, 1, MADV_POPULATE_READ) == 0) return 1;
    return call(SYS_madvise, page, 0, MADV_POPULATE_READ) == 0 ? 0 : -1;  // the advice is new in Linux 5.14
  }
  const long result = call(SYS_rt_sigprocmask, -1, page + 8, nullptr, 8);
  return result == -EINVAL ? 1 : result == -EFAULT ? 0 : -1;
}

class Descriptor {
 public:
  explicit Descriptor(long result) : fd_(static_cast<int>(result)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (fd_ >= 0) call(SYS_close, fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

}  // namespace gyre::sys
