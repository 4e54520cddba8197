// Has another thread do something awkward just while gyre's dlopen is in malloc. Says "ready", goes on when
// its input is closed, and exits with 0 if all is well.
//
// usage: entangled SCENE      see `scenes`
#include <dlfcn.h>
#include <link.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "tests/hosts/programs/host.h"

void* __libc_malloc(size_t size);  // NOLINT(bugprone-reserved-identifier)

static pthread_mutex_t allocator_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t cue, has_begun, has_answered, has_ended;
static pthread_t borrowed;
static void (*scene)(void);

// glibc lets no program block signal 32.
static int is_borrowed(void) {
  uint64_t mask = 0;
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask);
  return (mask >> 31 & 1) != 0;
}

static void await(sem_t* semaphore) {
  while (sem_wait(semaphore) != 0) continue;
}

void* malloc(size_t size) {
  static atomic_int calls;
  // The first call only tries the allocator.
  if (is_borrowed() && atomic_fetch_add(&calls, 1) == 1) {
    borrowed = pthread_self();
    sem_post(&cue);
    await(&has_begun);
    usleep(50 * MS);
    pthread_mutex_lock(&allocator_lock);
    pthread_mutex_unlock(&allocator_lock);
  }
  return __libc_malloc(size);
}

static int look_up(struct dl_phdr_info* module, size_t size, void* needs_name) {
  (void)size;
  Dl_info found;
  if (needs_name != NULL) dladdr(module->dlpi_phdr, &found);
  return 0;
}

// Takes the loader's locks in the opposite order to dlopen.
static void walk_modules(void) {
  sem_post(&has_begun);
  dl_iterate_phdr(look_up, "");
}

static void open_library(void) {
  alarm(20);
  MUST(dlopen("libm.so.6", RTLD_NOW) != NULL);
  CHECK(dlsym(RTLD_DEFAULT, "gyre_get_api") != NULL, "the fork came in the middle of the loading");
}

static void fork_child(void) {
  sem_post(&has_begun);
  host_in_child(open_library, "the child");
}

static char* volatile handlers_frame;

static void answer(int signal) {
  (void)signal;
  handlers_frame = __builtin_frame_address(0);
  sem_post(&has_answered);
}

// As a garbage collector that has suspended the lock's holder, and would scan each stack from the handler up.
static void stop_the_world(void) {
  signal(SIGPWR, answer);
  pthread_mutex_lock(&allocator_lock);
  sem_post(&has_begun);
  pthread_kill(borrowed, SIGPWR);
  await(&has_answered);
  pthread_mutex_unlock(&allocator_lock);
  pthread_attr_t attributes;
  void* stack = NULL;
  size_t size = 0;
  MUST(pthread_getattr_np(borrowed, &attributes) == 0 &&
       pthread_attr_getstack(&attributes, &stack, &size) == 0);
  CHECK((uintptr_t)handlers_frame - (uintptr_t)stack < size, "the handler ran on another stack");
}

// As an allocator that takes a stack trace.
static void walk_in_allocator(void) {
  pthread_mutex_lock(&allocator_lock);
  sem_post(&has_begun);
  dl_iterate_phdr(look_up, NULL);
  pthread_mutex_unlock(&allocator_lock);
}

static void* play_on_cue(void* unused) {
  await(&cue);
  scene();
  sem_post(&has_ended);
  return unused;
}

static const struct {
  const char* name;
  void (*play)(void);
} scenes[] = {{"walk_modules", walk_modules},
              {"fork", fork_child},
              {"stop_the_world", stop_the_world},
              {"walk_in_allocator", walk_in_allocator}};

int main(int count, char** arguments) {
  for (int i = 0; i < COUNT(scenes); i++) {
    if (count > 1 && strcmp(scenes[i].name, arguments[1]) == 0) scene = scenes[i].play;
  }
  MUST(scene != NULL);
  signal(SIGUSR1, SIG_IGN);
  sem_t* semaphores[] = {&cue, &has_begun, &has_answered, &has_ended};
  for (int i = 0; i < COUNT(semaphores); i++) sem_init(semaphores[i], 0, 0);
  // One of them is free, whichever is borrowed.
  for (int i = 0; i < 2; i++) host_thread(play_on_cue, NULL, 0);
  MUST(write(STDOUT_FILENO, "ready\n", 6) == 6);
  char byte;
  while (read(STDIN_FILENO, &byte, 1) != 0) continue;
  await(&has_ended);
  return 0;
}
