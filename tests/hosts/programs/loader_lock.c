// One thread waits inside a dl_iterate_phdr callback for a mutex that the main
// thread holds while it computes and allocates; then both load and list
// libraries. An unwinder that takes the loader's lock deadlocks.
#include "host.h"

#include <dlfcn.h>
#include <link.h>

static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t in_callback;

static int register_first(struct dl_phdr_info* info, size_t size, void* data) {
  (void)info, (void)size, (void)data;
  pthread_barrier_wait(&in_callback);
  pthread_mutex_lock(&registry);
  pthread_mutex_unlock(&registry);
  return 1;
}

static int count_module(struct dl_phdr_info* info, size_t size, void* count) {
  (void)size;
  free(strdup(info->dlpi_name));
  ++*(int*)count;
  return 0;
}

static void load_and_list(const char* plugin) {
  for (int round = 0; round < 300; round++) {
    void* library = dlopen(plugin, RTLD_NOW);
    CHECK(library != NULL, "dlopen: %s", dlerror());
    for (int i = 0; i < 100; i++) {
      int modules = 0;
      dl_iterate_phdr(count_module, &modules);
      CHECK(modules >= 4, "only %d modules listed", modules);
    }
    MUST(dlclose(library) == 0);
    host_work(400);
  }
}

static void* scanner(void* plugin) {
  dl_iterate_phdr(register_first, NULL);
  load_and_list(plugin);
  return NULL;
}

int main(void) {
  const char* plugin = host_sibling("plugin_frame_small.so");
  pthread_barrier_init(&in_callback, NULL, 2);
  pthread_mutex_lock(&registry);
  pthread_t thread = host_thread(scanner, (void*)plugin, 0);
  pthread_barrier_wait(&in_callback);
  host_work(250 * MS);
  host_alloc();
  pthread_mutex_unlock(&registry);

  load_and_list(plugin);
  host_join(thread);
  return host_ok();
}
