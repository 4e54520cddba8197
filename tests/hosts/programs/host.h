// Common parts of the host programs. A host prints "ok" and exits 0 when it
// behaved as it does unprofiled; otherwise it prints one line on stderr and
// exits 1, or crashes, or hangs. Some hosts block or ignore every signal they
// can, so a runner must end a hung one with SIGKILL.
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "old_glibc.h"

// CHECK is for the behaviour under test, MUST for set-up calls.
#define CHECK(cond, ...) ((cond) ? (void)0 : host_fail(__VA_ARGS__))
#define MUST(cond) CHECK(cond, "%s does not hold (errno: %s)", #cond, strerror(errno))

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

#ifdef __clang__
#define NOINLINE __attribute__((noinline))
#else
#define NOINLINE __attribute__((noipa))
#endif

enum { MS = 1000, KIB = 1024, MIB = 1024 * 1024 };
#define PAGE getpagesize()

__attribute__((noreturn, format(printf, 1, 2))) static inline void host_fail(const char* format, ...) {
  static char line[512];
  va_list args;
  va_start(args, format);
  vsnprintf(line, sizeof line, format, args);
  va_end(args);
  dprintf(STDERR_FILENO, "%s: %s\n", program_invocation_short_name, line);
  _exit(1);
}

#ifdef __cplusplus
extern "C" {
#endif

#ifndef ROUNDS_PER_MICROSECOND
#define ROUNDS_PER_MICROSECOND 500
#endif

// Burns about `micros` microseconds on a 3 GHz core. The amount of work is
// fixed, and it makes no calls and needs no stack, so it can run anywhere.
NOINLINE void host_work(long micros) {
  uint64_t x = 0x9e3779b97f4a7c15u;
  for (long i = micros * ROUNDS_PER_MICROSECOND; i > 0; i--) {
    x ^= x << 13;
    x ^= x >> 7;
    x ^= x << 17;
    __asm__ volatile("" : "+r"(x));
  }
}

// Allocates and frees about 8 MiB, so that a heap profile has a name to show.
NOINLINE void host_alloc(void) {
  for (int i = 0; i < 256; i++) {
    void* block = malloc(32 * KIB + i);
    MUST(block != NULL);
    __asm__ volatile("" : : "r"(block) : "memory");
    free(block);
  }
}

#ifdef __cplusplus
}
#endif

// Ends a successful run: `return host_ok();`.
static inline int host_ok(void) {
  host_alloc();
  MUST(write(STDOUT_FILENO, "ok\n", 3) == 3);
  return 0;
}

// Ends a run that the system does not let reach its subject. The test is then skipped, not passed.
__attribute__((noreturn)) static inline void host_skip(const char* reason) {
  host_work(60 * MS);
  host_alloc();
  dprintf(STDOUT_FILENO, "skipped: %s\n", reason);
  exit(0);
}

// Starts a thread; a `stack_bytes` of 0 means the default size.
static inline pthread_t host_thread(void* (*run)(void*), void* arg, size_t stack_bytes) {
  pthread_attr_t attr;
  pthread_t thread;
  pthread_attr_init(&attr);
  const size_t least = PTHREAD_STACK_MIN;  // 128 KiB on aarch64
  if (stack_bytes != 0)
    MUST(pthread_attr_setstacksize(&attr, stack_bytes > least ? stack_bytes : least) == 0);
  int error = pthread_create(&thread, &attr, run, arg);
  CHECK(error == 0, "pthread_create: %s", strerror(error));
  pthread_attr_destroy(&attr);
  return thread;
}

static inline void* host_join(pthread_t thread) {
  void* result;
  MUST(pthread_join(thread, &result) == 0);
  return result;
}

// Waits for a child and compares its wait status, written with W_EXITCODE.
static inline void host_reap(pid_t child, int expected, const char* what) {
  int status;
  MUST(child > 0);
  MUST(waitpid(child, &status, 0) == child);
  status &= ~WCOREFLAG;
  CHECK(status == expected, "%s: wait status %#x, expected %#x", what, status, expected);
}

// Runs `part` in a forked child, which has to return from it.
static inline void host_in_child(void (*part)(void), const char* what) {
  pid_t child = fork();
  if (child == 0) {
    part();
    _exit(0);
  }
  host_reap(child, W_EXITCODE(0, 0), what);
}

// A thread's start routine that works for a twentieth of a second.
static inline void* host_worker(void* unused) {
  host_work(50 * MS);
  host_alloc();
  return unused;
}

// Starts this program again, with `role` as its argument.
__attribute__((noreturn)) static inline void host_exec_self(const char* role) {
  execl("/proc/thread-self/exe", program_invocation_name, role, (char*)NULL);
  host_fail("exec: %m");
}

static inline sigset_t host_set_of(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

static inline void host_mask(int how, int signal) {
  sigset_t set = host_set_of(signal);
  MUST(pthread_sigmask(how, &set, NULL) == 0);
}

static inline int host_is_blocked(int signal) {
  sigset_t set;
  MUST(pthread_sigmask(SIG_BLOCK, NULL, &set) == 0);
  return sigismember(&set, signal);
}

static inline int host_is_pending(int signal) {
  sigset_t set;
  MUST(sigpending(&set) == 0);
  return sigismember(&set, signal);
}

static inline sighandler_t host_disposition(int signal) {
  struct sigaction action;
  MUST(sigaction(signal, NULL, &action) == 0);
  return action.sa_handler;
}

// Maps `bytes` (whole pages) between two inaccessible pages.
static inline char* host_map_guarded(size_t bytes) {
  char* base = (char*)mmap(NULL, bytes + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  MUST(base != MAP_FAILED);
  MUST(mprotect(base + PAGE, bytes, PROT_READ | PROT_WRITE) == 0);
  return base + PAGE;
}

static inline void host_unmap_guarded(char* memory, size_t bytes) {
  MUST(munmap(memory - PAGE, bytes + 2 * PAGE) == 0);
}

// Sets a soft resource limit and returns the old one.
static inline rlim_t host_limit(int resource, rlim_t value) {
  struct rlimit limit;
  MUST(getrlimit(resource, &limit) == 0);
  rlim_t old = limit.rlim_cur;
  limit.rlim_cur = value;
  MUST(setrlimit(resource, &limit) == 0);
  return old;
}

// The path of a file next to the executable, valid until the next call.
static inline const char* host_sibling(const char* name) {
  static char path[PATH_MAX + NAME_MAX];
  ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - 1);
  MUST(length > 0);
  path[length] = '\0';
  strcpy(strrchr(path, '/') + 1, name);
  return path;
}

static inline pid_t host_fork_by_system_call(void) {
#ifdef SYS_fork
  return (pid_t)syscall(SYS_fork);
#else
  return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
#endif
}
