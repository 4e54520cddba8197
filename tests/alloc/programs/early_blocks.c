// Allocates in a constructor that runs before gyre's.
#include <stdlib.h>

void* early_block;

__attribute__((constructor)) static void allocate_early(void) {
  free(malloc(500));
  early_block = malloc(7000);
  if (getenv("BUSY_START") == NULL) return;
  for (int i = 0; i < 2000000; ++i) free(malloc(32));
}
