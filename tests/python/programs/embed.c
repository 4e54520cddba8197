// usage: embed LIBPYTHON ARGUMENT...
// Works for a while, and only then opens the library and runs Python with the arguments.
#include <dlfcn.h>
#include <stdio.h>

#include "tests/end_to_end/programs/burn.h"

int main(int argc, char** argv) {
  BURN(30);
  void* library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
  if (library == NULL) return fputs(dlerror(), stderr), 1;
  int (*run)(int, char**) = (int (*)(int, char**))dlsym(library, "Py_BytesMain");
  return run(argc - 1, argv + 1) == 0 ? 0 : 1;
}
