// Puts its threads to sleep in ways that an attach could harm, and says "ready". It goes on when its input is
// closed, and exits with 0 if all is well.
//
// usage: sleepers SCENE      see `scenes`
#include <dlfcn.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

#include "tests/attach/programs/raw_call.h"
#include "tests/hosts/programs/host.h"

static char plenty[MIB];
static int sockets[2];
static pthread_barrier_t all_begun;

static void say_ready(void) { MUST(write(STDOUT_FILENO, "ready\n", 6) == 6); }

static void await_end_of_input(void) {
  char byte;
  MUST(read(STDIN_FILENO, &byte, 1) == 0);
}

static void await_end_of_input_in_epoll(void) {
  struct epoll_event event = {.events = EPOLLIN};
  const int set = epoll_create1(0);
  MUST(epoll_ctl(set, EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0);
  MUST(epoll_wait(set, &event, 1, 3600 * 1000) == 1);
}

// No stop could complete this call. Another process reads the bytes once the input is closed.
static void await_end_of_input_in_writev(void) {
  int ends[2];
  MUST(pipe(ends) == 0);
  if (fork() == 0) {
    close(ends[1]);
    await_end_of_input();
    while (read(ends[0], plenty, sizeof plenty) > 0) continue;
    _exit(0);
  }
  const struct iovec all = {plenty, sizeof plenty};
  say_ready();
  CHECK(writev(ends[1], &all, 1) == sizeof plenty, "writev was cut short");
}

static void* write_until_end_of_input(void* unused) {
  await_end_of_input_in_writev();
  return unused;
}

// The only thread that can be stopped waits for another.
static void in_join(void) { host_join(host_thread(write_until_end_of_input, NULL, 0)); }

static void work_briefly(void) { host_work(30 * MS); }

static void* wake_onto_tiny_stack(void* unused) {
  ucontext_t back, coroutine;
  getcontext(&coroutine);
  coroutine.uc_stack = (stack_t){host_map_guarded(PAGE), 0, 600};
  coroutine.uc_link = &back;
  makecontext(&coroutine, work_briefly, 0);
  await_end_of_input();
  swapcontext(&back, &coroutine);
  return unused;
}

static void with_coroutines(void) {
  pthread_t threads[3];
  for (int i = 0; i < COUNT(threads); i++) threads[i] = host_thread(wake_onto_tiny_stack, NULL, 0);
  say_ready();
  for (int i = 0; i < COUNT(threads); i++) host_join(threads[i]);
}

static void in_datagram_receive(void) {
  MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets) == 0);
  if (fork() == 0) {
    await_end_of_input();
    _exit(send(sockets[1], plenty, 100, 0) != 100);
  }
  say_ready();
  MUST(recv(sockets[0], plenty, sizeof plenty, MSG_WAITALL) == 100);
}

static void with_loader_error(void) {
  MUST(dlopen("libnowhere.so", RTLD_NOW) == NULL);
  say_ready();
  await_end_of_input();
  const char* error = dlerror();
  CHECK(error != NULL && strstr(error, "libnowhere.so") != NULL, "the error is lost");
  MUST(dlerror() == NULL);
}

static int sleep_as_child(void* unused) {
  (void)unused;
  say_ready();
  return usleep(1700 * MS);
}

// For longer than gyre waits for a thread to stop.
static void in_vfork(void) {
  host_reap(clone(sleep_as_child, plenty + sizeof plenty, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL), 0,
            "the child");
  await_end_of_input();
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void unlock(void* mutex) { pthread_mutex_unlock(mutex); }

NOINLINE void* write_under_lock(void* unused) {
  pthread_mutex_lock(&lock);
  pthread_cleanup_push(unlock, &lock);
  pthread_barrier_wait(&all_begun);
  CHECK(write(sockets[1], plenty, sizeof plenty) < 0, "the write has returned");
  pthread_cleanup_pop(0);
  return unused;
}

// The writer is the only thread that can be borrowed.
static void cancelling_writer(void) {
  MUST(pipe(sockets) == 0);
  pthread_barrier_init(&all_begun, NULL, 2);
  const pthread_t writer = host_thread(write_under_lock, NULL, 0);
  pthread_barrier_wait(&all_begun);
  await_end_of_input_in_writev();
  pthread_cancel(writer);
  host_join(writer);
  CHECK(pthread_mutex_trylock(&lock) == 0, "the cleanup was skipped");
}

static void* idle(void* unused) {
  await_end_of_input();
  return unused;
}

static void install_harmless_filter(void) {
  struct sock_filter allow = BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
  const struct sock_fprog filter = {1, &allow};
  MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static void under_filter(void) {
  install_harmless_filter();
  host_thread(idle, NULL, 0);
  await_end_of_input_in_writev();
}

static int has_signal_stack(void) {
  stack_t current = {0};
  MUST(raw_sigaltstack(NULL, &current) == 0);  // gyre's wrappers hide its own
  return (current.ss_flags & SS_DISABLE) == 0;
}

static void* work_after_timed_call(void* name) {
  pthread_setname_np(pthread_self(), name);
  pthread_barrier_wait(&all_begun);
  if (strcmp(name, "in_epoll") == 0) await_end_of_input_in_epoll();
  if (strcmp(name, "in_recv") == 0) MUST(recv(sockets[0], plenty, 1, 0) == 0);
  while (!has_signal_stack()) host_work(MS);
  host_work(50 * MS);
  return NULL;
}

static void* confine_self_then_wake_other(void* unused) {
  pthread_barrier_wait(&all_begun);
  await_end_of_input_in_epoll();
  install_harmless_filter();
  host_work(100 * MS);
  close(sockets[1]);
  return unused;
}

static void with_late_filter(void) {
  const struct timeval hour = {3600, 0};
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
  MUST(setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &hour, sizeof hour) == 0);
  pthread_barrier_init(&all_begun, NULL, 3);
  host_thread(confine_self_then_wake_other, NULL, 0);
  const pthread_t other = host_thread(work_after_timed_call, "in_recv", 0);
  pthread_barrier_wait(&all_begun);
  say_ready();
  host_join(other);
}

static void in_timed_calls(void) {
  const struct timeval hour = {3600, 0};
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
  MUST(setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &hour, sizeof hour) == 0);
  host_mask(SIG_BLOCK, SIGURG);
  pthread_barrier_init(&all_begun, NULL, 3);
  const pthread_t threads[] = {host_thread(work_after_timed_call, "in_epoll", 0),
                               host_thread(work_after_timed_call, "in_recv", 0)};
  pthread_barrier_wait(&all_begun);
  say_ready();
  await_end_of_input();
  close(sockets[1]);
  for (int i = 0; i < COUNT(threads); i++) host_join(threads[i]);
}

static int hold_until_signal(struct dl_phdr_info* module, size_t size, void* unused) {
  (void)module, (void)size, (void)unused;
  const sigset_t awaited = host_set_of(SIGUSR2);
  say_ready();
  return sigwaitinfo(&awaited, NULL);
}

static void* hold_loader(void* unused) {
  dl_iterate_phdr(hold_until_signal, NULL);
  return unused;
}

// Until SIGUSR2.
static void with_busy_loader(void) {
  host_mask(SIG_BLOCK, SIGUSR2);
  host_thread(hold_loader, NULL, 0);
  await_end_of_input_in_epoll();
}

// Prints while it holds the lock of the only arena, and blocks in the middle of that.
static void* hold_allocator(void* unused) {
  malloc_stats();
  return unused;
}

static ssize_t write_slowly(void* cookie, const char* bytes, size_t size) {
  static int has_waited;
  (void)cookie, (void)bytes;
  if (has_waited++ == 0) {
    pthread_barrier_wait(&all_begun);
    pthread_barrier_wait(&all_begun);
  }
  return (ssize_t)size;
}

// As a garbage collector that has suspended a thread in malloc. SIGUSR2 lets that go on.
static void keeping_allocator_locked(void) {
  const sigset_t awaited = host_set_of(SIGUSR2);
  host_mask(SIG_BLOCK, SIGUSR2);
  mallopt(M_ARENA_MAX, 1);
  stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_slowly});
  MUST(setvbuf(stderr, NULL, _IONBF, 0) == 0);
  pthread_barrier_init(&all_begun, NULL, 2);
  const pthread_t holder = host_thread(hold_allocator, NULL, 0);
  pthread_barrier_wait(&all_begun);
  say_ready();
  MUST(sigwaitinfo(&awaited, NULL) == SIGUSR2);
  pthread_barrier_wait(&all_begun);
  host_join(holder);
  await_end_of_input();
}

static volatile sig_atomic_t urgent_signals;
static void on_urgent(int signal) { urgent_signals += signal == SIGURG; }

// Until SIGURG.
static void in_wait_that_opens_signal(void) {
  sigset_t none;
  sigemptyset(&none);
  MUST(signal(SIGURG, on_urgent) != SIG_ERR);
  host_mask(SIG_BLOCK, SIGURG);
  say_ready();
  sigsuspend(&none);
  CHECK(urgent_signals == 1 && host_is_blocked(SIGURG), "the wait ended without its signal");
  await_end_of_input();
}

static const struct {
  const char* name;
  void (*play)(void);
} scenes[] = {
    {"coroutines", with_coroutines},
    {"datagram", in_datagram_receive},
    {"dlerror", with_loader_error},
    {"vfork", in_vfork},
    {"join", in_join},
    {"cancel", cancelling_writer},
    {"filter", under_filter},
    {"timed", in_timed_calls},
    {"late_filter", with_late_filter},
    {"loader", with_busy_loader},
    {"allocator", keeping_allocator_locked},
    {"urgent", in_wait_that_opens_signal},
};

int main(int count, char** arguments) {
  MUST(count > 1);
  signal(SIGUSR1, SIG_IGN);
  for (int i = 0; i < COUNT(scenes); i++) {
    if (strcmp(scenes[i].name, arguments[1]) != 0) continue;
    scenes[i].play();
    return 0;
  }
  host_fail("no scene %s", arguments[1]);
}
