#pragma once

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <threads.h>
#include <unistd.h>
#include <wordexp.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "profiler/agent/linking/rebinding.h"

// Marks a function that libgyre.so exports, usually to replace libc's function of that name.
#define GYRE_EXPORT extern "C" __attribute__((visibility("default")))

// The one list of the functions that gyre forwards to, or that libc may lack: name, result, parameters.
#define GYRE_NEXT_FUNCTIONS(X)                                                                       \
  X(__libc_start_main, int, (void*, int, char**, void*, void*, void*, void*))                        \
  X(__ppoll_chk, int, (pollfd*, nfds_t, const timespec*, const sigset_t*, size_t))                   \
  X(__register_atfork, int, (void (*)(), void (*)(), void (*)(), void*))                             \
  X(__sigaction, int, (int, const struct sigaction*, struct sigaction*))                             \
  X(_exit, void, (int))                                                                              \
  X(_Fork, pid_t, ())                                                                                \
  X(clone, int, (int (*)(void*), void*, int, void*, ...))                                            \
  X(dlclose, int, (void*))                                                                           \
  X(epoll_pwait, int, (int, epoll_event*, int, int, const sigset_t*))                                \
  X(epoll_pwait2, int, (int, epoll_event*, int, const timespec*, const sigset_t*))                   \
  X(execve, int, (const char*, char* const*, char* const*))                                          \
  X(execveat, int, (int, const char*, char* const*, char* const*, int))                              \
  X(execvpe, int, (const char*, char* const*, char* const*))                                         \
  X(fexecve, int, (int, char* const*, char* const*))                                                 \
  X(on_exit, int, (void (*)(int, void*), void*))                                                     \
  X(popen, FILE*, (const char*, const char*))                                                        \
  X(posix_spawn, int,                                                                                \
    (pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*, char* const*, \
     char* const*))                                                                                  \
  X(posix_spawnp, int,                                                                               \
    (pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*, char* const*, \
     char* const*))                                                                                  \
  X(ppoll, int, (pollfd*, nfds_t, const timespec*, const sigset_t*))                                 \
  X(pselect, int, (int, fd_set*, fd_set*, fd_set*, const timespec*, const sigset_t*))                \
  X(pthread_attr_getsigmask_np, int, (const pthread_attr_t*, sigset_t*))                             \
  X(pthread_attr_getstacksize, int, (const pthread_attr_t*, size_t*))                                \
  X(pthread_create, int, (pthread_t*, const pthread_attr_t*, void* (*)(void*), void*))               \
  X(pthread_getcpuclockid, int, (pthread_t, clockid_t*))                                             \
  X(pthread_key_create, int, (pthread_key_t*, void (*)(void*)))                                      \
  X(pthread_setname_np, int, (pthread_t, const char*))                                               \
  X(pthread_setspecific, int, (pthread_key_t, const void*))                                          \
  X(pthread_sigmask, int, (int, const sigset_t*, sigset_t*))                                         \
  X(sem_post, int, (sem_t*))                                                                         \
  X(sigaction, int, (int, const struct sigaction*, struct sigaction*))                               \
  X(sigaltstack, int, (const stack_t*, stack_t*))                                                    \
  X(signal, sighandler_t, (int, sighandler_t))                                                       \
  X(sigprocmask, int, (int, const sigset_t*, sigset_t*))                                             \
  X(sigsuspend, int, (const sigset_t*))                                                              \
  X(sigtimedwait, int, (const sigset_t*, siginfo_t*, const timespec*))                               \
  X(syscall, long, (long, ...))                                                                      \
  X(system, int, (const char*))                                                                      \
  X(thrd_create, int, (thrd_t*, thrd_start_t, void*))                                                \
  X(timer_create, int, (clockid_t, sigevent*, timer_t*))                                             \
  X(wait4, pid_t, (pid_t, int*, int, rusage*))                                                       \
  X(wordexp, int, (const char*, wordexp_t*, int))

// `next::NAME` calls the function that gyre's wrapper of NAME hides: libc's, or that of a library which is
// preloaded after gyre.
//
// An older glibc lacks some of them. Before 2.34 it also keeps some in libpthread, libdl and librt, which the
// process may load late or never, and which gyre does not bring in. Ask `exists` before calling those.
namespace gyre::agent::next {

template <class Signature>
class Function {
 public:
  constexpr explicit Function(const char* name) : name_(name) {}

  // The library's constructor finds all addresses, so only a call that precedes it does the lookup here.
  Signature* find() {
    if (!has_looked_.load(std::memory_order_acquire)) [[unlikely]]
      look_if_missing();
    return reinterpret_cast<Signature*>(address_.load(std::memory_order_relaxed));
  }

  bool exists() { return find() != nullptr; }

  void look_if_missing() {
    if (address_ == nullptr) address_ = find_next_definition(name_);
    has_looked_ = true;
  }

  template <class... Args>
  [[gnu::always_inline]] auto operator()(Args... args) {
    return find()(args...);
  }

 private:
  const char* name_;
  std::atomic<void*> address_ = nullptr;
  std::atomic<bool> has_looked_ = false;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define GYRE_DECLARE(name, Result, parameters) inline constinit Function<Result parameters> name(#name);
// NOLINTEND(bugprone-macro-parentheses)
GYRE_NEXT_FUNCTIONS(GYRE_DECLARE)
#undef GYRE_DECLARE

// Looks all the functions up in advance. Many may be called from a signal handler, where a lookup is not
// safe.
inline void find_all() {
#define GYRE_FIND(name, Result, parameters) name.look_if_missing();
  GYRE_NEXT_FUNCTIONS(GYRE_FIND)
#undef GYRE_FIND
}

// As `exists`, for a function whose library may have been loaded since. A signal handler must not call this.
template <class Signature>
bool exists_by_now(Function<Signature>& function) {
  if (!function.exists()) find_all();
  return function.exists();
}

}  // namespace gyre::agent::next
