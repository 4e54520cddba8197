// Does the same chores in its constructor and its destructor, and keeps one
// thread allocating from before main until the process is gone.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void (*work)(long);
static int (*finish)(void);
static char* kept;

static void need(int holds, const char* line) {
  if (!holds) _exit(write(STDERR_FILENO, line, strlen(line)) < 0 ? 2 : 1);
}

static void* allocate(void* forever) {
  do {
    for (int i = 0; i < 64; i++) free(calloc(1, 32 * 1024));
    usleep(1000);
  } while (forever != NULL);
  return NULL;
}

static void chores(void) {
  struct sigaction action;
  sigset_t all, old;
  pthread_t thread;
  sigfillset(&all);
  need(sigaction(SIGINT, NULL, &action) == 0, "sigaction failed outside main\n");
  need(pthread_sigmask(SIG_BLOCK, &all, &old) == 0, "pthread_sigmask failed outside main\n");
  need(pthread_create(&thread, NULL, allocate, NULL) == 0, "pthread_create failed outside main\n");
  need(pthread_sigmask(SIG_SETMASK, &old, NULL) == 0 && pthread_join(thread, NULL) == 0, "no clean join\n");
}

__attribute__((constructor)) static void start(void) {
  pthread_t thread;
  kept = calloc(1, 16);
  need(kept != NULL, "calloc failed before main\n");
  strcpy(kept, "early");
  chores();
  need(pthread_create(&thread, NULL, allocate, &kept) == 0, "no thread before main\n");
}

__attribute__((destructor)) static void stop(void) {
  need(finish != NULL, "the process began to exit before main was done\n");
  kept = realloc(kept, 1 << 20);
  need(kept != NULL && strcmp(kept, "early") == 0, "a block from before main lost its data\n");
  free(kept);
  chores();
  work(150 * 1000);
  finish();
}

void plugin_hand_over(void (*host_work)(long), int (*host_finish)(void)) {
  work = host_work;
  finish = host_finish;
}
