#pragma once

#include <time.h>

static inline long cpu_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Runs a statement again and again for so much of the thread's CPU time.
#define REPEAT_FOR(ms) for (long end = cpu_ms() + (ms); cpu_ms() < end;)

#define BURN(ms) REPEAT_FOR(ms) for (volatile int i = 0; i < 100000; i++) continue
