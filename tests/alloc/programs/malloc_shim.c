// Defines malloc alone, and passes its calls on.
#include <dlfcn.h>
#include <stddef.h>

void* malloc(size_t size) {
  static void* (*next)(size_t);
  if (next == NULL) *(void**)&next = dlsym(RTLD_NEXT, "malloc");
  return next(size);
}
