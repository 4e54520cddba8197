// Allocates in a constructor that runs before gyre's.
#include <stdlib.h>

void* early_block;

__attribute__((constructor)) static void allocate_early(void) {
  free(malloc(500));
  early_block = malloc(7000);
}
