// The native code that the Python programs call through ctypes.
#include <gyre/gyre.h>
#include <stdint.h>
#include <sys/mman.h>

#include "tests/end_to_end/programs/burn.h"

static volatile int calls;

__attribute__((noinline)) void native_burn(int milliseconds) {
  BURN(milliseconds);
  ++calls;
}

void native_call(void (*callback)(void)) {
  callback();
  ++calls;
}

void native_marker(void) {
  gyre_marker_fields("checkpoint", NULL, 0, GYRE_WITH_STACK);
  ++calls;
}

void native_markers(int count) {
  while (count-- > 0) native_marker();
}

// Points `word` at an unreadable page, and then at a page whose every word points to that page again.
void native_corrupt(uintptr_t* word) {
  enum { kWords = 512 };
  const uintptr_t original = *word;
  uintptr_t* page = mmap(NULL, kWords * sizeof *page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *word = (uintptr_t)page;
  native_burn(50);
  mprotect(page, kWords * sizeof *page, PROT_READ | PROT_WRITE);
  for (int i = 0; i < kWords; ++i) page[i] = (uintptr_t)page;
  native_burn(50);
  *word = original;
}
