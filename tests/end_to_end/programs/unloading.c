// unloading STAYING TWIN TWIN: a thread works and allocates in a library that stays loaded, while two others
// load and unload a twin each. The twins have one layout, and often take each other's addresses.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static _Atomic int done;
static void* volatile kept;

__attribute__((noinline)) static void call(const char* path, int work_ms) {
  void* library = dlopen(path, RTLD_NOW);
  void (*entry)(int, int) = dlsym(library, "entry");
  entry(work_ms, 0);
  dlclose(library);
  usleep(1);
}

static void* first_loader(void* path) {
  for (int round = 0; !done; round++) call(path, round % 32 == 0 ? 3 : 0);
  return NULL;
}

static void* second_loader(void* path) {
  for (int round = 0; !done; round++) call(path, round % 32 == 0 ? 4 : 0);
  return NULL;
}

static void* worker(void* path) {
  pthread_setname_np(pthread_self(), "worker");
  void (*entry)(int, int) = dlsym(dlopen(path, RTLD_NOW), "entry");
  for (int round = 0; round < 400; round++) {
    for (int block = 0; block < 10; block++) kept = malloc(100001);
    entry(1, 0);
  }
  done = 1;
  return NULL;
}

int main(int count, char** arguments) {
  if (count != 4) return 2;
  pthread_t threads[3];
  pthread_create(&threads[0], NULL, worker, arguments[1]);
  pthread_create(&threads[1], NULL, first_loader, arguments[2]);
  pthread_create(&threads[2], NULL, second_loader, arguments[3]);
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
  return 0;
}
