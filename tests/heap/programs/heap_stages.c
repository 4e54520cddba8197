// At a line of input it allocates two blocks and works on one. At the next it frees that one, and allocates
// another that takes its address.
#include <stdio.h>
#include <stdlib.h>

#include "tests/end_to_end/programs/burn.h"

struct kept {
  long bytes[8000];
};
struct later {
  long bytes[8000];
};

struct kept* g_kept;
struct later* g_later;

static void say_and_wait(const char* line) {
  puts(line);
  fflush(stdout);
  getchar();
}

__attribute__((noinline)) static void allocate(void) {
  g_later = malloc(sizeof *g_later);
  g_kept = malloc(sizeof *g_kept);
  REPEAT_FOR(50) {
    for (volatile long* word = g_later->bytes; word < g_later->bytes + 8000; ++word) *word = 0;
  }
}

int main(void) {
  say_and_wait("ready");
  allocate();
  say_and_wait("allocated");
  free(g_later);
  g_later = malloc(sizeof *g_later);
  say_and_wait("replaced");
  return 0;
}
