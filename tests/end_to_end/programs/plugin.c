// A library that does its work, and then waits, in a function that it does not export.
#include <unistd.h>

#include "burn.h"

#ifndef HIDDEN
#define HIDDEN hidden_work
#endif

__attribute__((noinline)) static void HIDDEN(int work_ms, int wait_ms) {
  BURN(work_ms);
  if (wait_ms > 0) usleep(1000 * wait_ms);
}

void entry(int work_ms, int wait_ms) { HIDDEN(work_ms, wait_ms); }

// With this the file is longer than its mapped pages, so its symbols are not in the process's memory.
__asm__(".pushsection .padding, \"\"; .zero 65536; .popsection");
