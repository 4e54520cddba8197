// Gets into a state in which it is hard to attach to, says "ready", and checks that it has come to no harm.
// It goes on when it is sent SIGUSR1, and exits with 0 if all is well.
//
// usage: patient SCENE [ARGUMENT]      see `scenes`
#include <dlfcn.h>
#include <gyre/gyre.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "tests/attach/programs/raw_call.h"
#include "tests/hosts/programs/host.h"

static volatile sig_atomic_t is_told;
static const char* argument;

static void on_told(int signal) { is_told = signal; }
static void say_ready(void) { MUST(write(STDOUT_FILENO, "ready\n", 6) == 6); }

NOINLINE void work_until_told(void) {
  while (!is_told) host_work(100);
}

static void sleep_until_told(void) {
  while (!is_told) usleep(5 * MS);
}

// Each of these must end for SIGUSR1, and for nothing else.
static void in_call(void) {
  const struct timespec hour = {3600, 0};
  struct epoll_event event;
  const sigset_t told = host_set_of(SIGUSR1);
  sigset_t none;
  sigemptyset(&none);
  if (strncmp(argument, "sig", 3) == 0) host_mask(SIG_BLOCK, SIGUSR1);
  say_ready();
  if (strcmp(argument, "nanosleep") == 0) nanosleep(&hour, NULL);
  if (strcmp(argument, "poll") == 0) poll(NULL, 0, 3600 * 1000);
  if (strcmp(argument, "pause") == 0) pause();
  if (strcmp(argument, "epoll_wait") == 0) epoll_wait(epoll_create1(0), &event, 1, 3600 * 1000);
  if (strcmp(argument, "sigtimedwait") == 0) is_told = sigtimedwait(&told, NULL, &hour) == SIGUSR1;
  if (strcmp(argument, "sigsuspend") == 0) sigsuspend(&none);
  CHECK(is_told, "%s was cut short: %m", argument);
  CHECK(host_is_blocked(SIGUSR1) == (strncmp(argument, "sig", 3) == 0), "the mask has changed");
}

// The reader is another process, which takes nothing until its input is closed.
static void in_write(void) {
  static uint32_t words[MIB / 4];
  int ends[2];
  MUST(pipe(ends) == 0);
  const pid_t reader = fork();
  if (reader == 0) {
    close(ends[1]);
    MUST(getchar() == EOF);
    MUST(fread(words, 1, sizeof words, fdopen(ends[0], "r")) == sizeof words);
    for (int i = 0; i < COUNT(words); i++) CHECK(words[i] == (uint32_t)i, "word %d is wrong", i);
    _exit(0);
  }
  for (int i = 0; i < COUNT(words); i++) words[i] = i;
  signal(SIGUSR1, SIG_IGN);
  say_ready();
  CHECK(write(ends[1], words, sizeof words) == sizeof words, "the write was cut short");
  host_reap(reader, 0, "the reader");
}

static void reading_randomness(void) {
  static char bytes[MIB];
  const int source = open("/dev/urandom", O_RDONLY);
  say_ready();
  while (read(source, bytes, sizeof bytes) == sizeof bytes && !is_told) continue;
  CHECK(is_told, "a read was cut short");
}

static int hold_lock(struct dl_phdr_info* module, size_t size, void* unused) {
  (void)size, (void)unused;
  const unsigned long long loaded = module->dlpi_adds;
  say_ready();
  usleep(300 * MS);
  CHECK(dlsym(RTLD_DEFAULT, "gyre_get_api") == NULL, "a library came after the first %llu", loaded);
  return 1;
}

static void in_loader(void) {
  dl_iterate_phdr(hold_lock, NULL);
  sleep_until_told();
}

static void* work_with_signals_blocked(void* unused) {
  pthread_setname_np(pthread_self(), "blocker");
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  say_ready();
  work_until_told();
  CHECK(host_is_blocked(SIGURG) && !host_is_pending(SIGURG), "the clock signal shows");
  return unused;
}

static void blocking_signals(void) { host_join(host_thread(work_with_signals_blocked, NULL, 0)); }

// With less room than the kernel needs for a signal.
static void on_tiny_stack(void) {
  static ucontext_t back, coroutine;
  getcontext(&coroutine);
  coroutine.uc_stack = (stack_t){host_map_guarded(PAGE), 0, 600};
  coroutine.uc_link = &back;
  sigaddset(&coroutine.uc_sigmask, SIGUSR1);
  makecontext(&coroutine, work_until_told, 0);
  say_ready();
  swapcontext(&back, &coroutine);
}

static void* run_on_tiny_stack(void* unused) {
  on_tiny_stack();
  return unused;
}

static void with_tiny_stack(void) { host_join(host_thread(run_on_tiny_stack, NULL, 0)); }

// With less room than gyre needs to save the registers.
static void* read_at_brink_of_stack(void* unused) {
  static char byte;
  host_mask(SIG_BLOCK, SIGUSR1);  // it would come here while the first thread is stopped, and find no room
  const long result =
      raw_call_on((char*)host_map_guarded(PAGE) + 160, NULL, SYS_read, STDIN_FILENO, (long)&byte, 1, 0);
  CHECK(result == 0, "the read gave %ld", result);
  return unused;
}

static void at_brink_of_stack(void) {
  pthread_t readers[8];
  for (int i = 0; i < COUNT(readers); i++) readers[i] = host_thread(read_at_brink_of_stack, NULL, 0);
  say_ready();
  sleep_until_told();
  for (int i = 0; i < COUNT(readers); i++) host_join(readers[i]);
}

static void* work_as(void* name) {
  pthread_setname_np(pthread_self(), name);
  host_work(100 * MS);
  return NULL;
}

// The first thread binds pthread_create, and the second is made after the attach.
static void making_threads(void) {
  host_join(host_thread(host_worker, NULL, 0));
  say_ready();
  sleep_until_told();
  host_join(host_thread(work_as, "later", 0));
  gyre_marker("from the program", "");
  void (*finish)(void) = dlsym(dlopen(argument, RTLD_LAZY), "finish");
  MUST(finish != NULL);
  finish();
}

static void* work_when_told(void* unused) {
  sleep_until_told();
  work_as("earlier");
  return unused;
}

static void opening_library(void) {
  const pthread_t earlier = host_thread(work_when_told, NULL, 0);
  MUST(dlopen(argument, RTLD_LAZY) != NULL);
  is_told = 1;
  host_join(earlier);
  host_join(host_thread(work_as, "later", 0));
  gyre_marker("from the program", "");
}

static void* work_when_told_as_one_of_many(void* unused) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static int count;
  MUST(getchar() == EOF);
  pthread_mutex_lock(&lock);
  if (++count % 100 == 0) host_work(30 * MS);
  pthread_mutex_unlock(&lock);
  return unused;
}

static void in_crowd(void) {
  static pthread_t threads[1000];
  for (int i = 0; i < COUNT(threads); i++) threads[i] = host_thread(work_when_told_as_one_of_many, NULL, MIB);
  say_ready();
  for (int i = 0; i < COUNT(threads); i++) host_join(threads[i]);
}

static void working(void) {
  say_ready();
  work_until_told();
}

static void work_briefly(void) { host_work(50 * MS); }

static void* fork_when_told(void* unused) {
  char byte;
  MUST(read(STDIN_FILENO, &byte, 1) == 0);
  host_in_child(work_briefly, "the child");
  return unused;
}

// At most one of these is borrowed for the attach.
static void forking(void) {
  pthread_t threads[3];
  for (int i = 0; i < COUNT(threads); i++) threads[i] = host_thread(fork_when_told, NULL, 0);
  say_ready();
  for (int i = 0; i < COUNT(threads); i++) host_join(threads[i]);
}

static void not_dumpable(void) {
  MUST(prctl(PR_SET_DUMPABLE, 0) == 0);
  working();
}

static void in_empty_root(void) {
  MUST(chroot(argument) == 0 && chdir("/") == 0);
  working();
}

// Dies of the system call with that number.
static void under_filter(void) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, atoi(argument), 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  const struct sock_fprog filter = {COUNT(steps), steps};
  MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  working();
}

static void in_strict_mode(void) {
  MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
  working();
  syscall(SYS_exit, 0);
}

static const struct {
  const char* name;
  void (*play)(void);
} scenes[] = {
    {"call", in_call},
    {"write", in_write},
    {"random", reading_randomness},
    {"loader", in_loader},
    {"block", blocking_signals},
    {"tiny", with_tiny_stack},
    {"threads", making_threads},
    {"open", opening_library},
    {"work", working},
    {"crowd", in_crowd},
    {"fork", forking},
    {"private", not_dumpable},
    {"chroot", in_empty_root},
    {"filter", under_filter},
    {"strict", in_strict_mode},
    {"brink", at_brink_of_stack},
};

int main(int count, char** arguments) {
  const struct sigaction action = {.sa_handler = on_told};
  MUST(count > 1 && sigaction(SIGUSR1, &action, NULL) == 0);
  argument = arguments[2];
  for (int i = 0; i < COUNT(scenes); i++) {
    if (strcmp(scenes[i].name, arguments[1]) != 0) continue;
    scenes[i].play();
    return 0;
  }
  host_fail("no scene %s", arguments[1]);
}
