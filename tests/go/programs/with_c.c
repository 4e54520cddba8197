#include <time.h>

void calledFromC(void);

static volatile unsigned long state;

// Like most C code, this uses the frame pointer's register for something else.
__attribute__((noinline)) unsigned long spin_in_c(long rounds) {
#ifdef __x86_64__
  __asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");
#endif
  while (rounds-- > 0) state = state * 6364136223846793005UL + 5;
  return state;
}

__attribute__((noinline)) void call_go(void) {
  calledFromC();
  ++state;
}

__attribute__((noinline)) void sleep_in_c(void) {
  struct timespec left = {0, 100000000};
  while (nanosleep(&left, &left) != 0) continue;
}
