// Restarts its helper thread in each child of a fork, from a handler registered before main.
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

static pthread_t helper;
static sem_t released;

static void* help(void* token) {
  sem_wait(&released);
  return token;
}

static void restart(void) {
  if (sem_init(&released, 0, 0) != 0 || pthread_create(&helper, NULL, help, &released) != 0) abort();
}

__attribute__((constructor)) static void start(void) { pthread_atfork(NULL, NULL, restart); }

// Whether the thread ran its own function.
int plugin_finish_helper(void) {
  void* result = NULL;
  return sem_post(&released) == 0 && pthread_join(helper, &result) == 0 && result == &released;
}
