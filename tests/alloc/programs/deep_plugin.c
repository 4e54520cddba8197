// Opened with RTLD_DEEPBIND, it finds libc's functions first, while libc's own calls do not.
#include <stdlib.h>
#include <string.h>

void* plugin_block;

void run_plugin(void) {
  free(strdup("123456789"));
  plugin_block = malloc(3000);
}
