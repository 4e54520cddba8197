// Switches quickly among makecontext coroutines whose stacks lie between guard
// pages and start out full of junk. An unwinder that trusts the thread's stack
// bounds, or walks past a coroutine's first frame or mid-switch, faults.
#include "host.h"

#include <ucontext.h>

enum { COROUTINES = 16, STEPS = 6000, STACK = 64 * KIB };

static ucontext_t scheduler, contexts[COROUTINES];
static int steps[COROUTINES];

static void coroutine(int id) {
  host_alloc();
  for (int step = 0; step < STEPS; step++) {
    host_work(5);
    steps[id]++;
    MUST(swapcontext(&contexts[id], &scheduler) == 0);
  }
}

static void create(int id) {
  ucontext_t* context = &contexts[id];
  MUST(getcontext(context) == 0);
  context->uc_stack.ss_sp = memset(host_map_guarded(STACK), 0x5a, STACK);
  context->uc_stack.ss_size = STACK;
  context->uc_link = &scheduler;
  makecontext(context, (void (*)(void))coroutine, 1, id);
}

static NOINLINE void resume(int id) { MUST(swapcontext(&scheduler, &contexts[id]) == 0); }

int main(void) {
  for (int id = 0; id < COROUTINES; id++) create(id);
  for (int step = 0; step <= STEPS; step++) {
    for (int id = 0; id < COROUTINES; id++) resume(id);
  }
  for (int id = 0; id < COROUTINES; id++) {
    CHECK(steps[id] == STEPS, "coroutine %d made %d of %d steps", id, steps[id], STEPS);
    host_unmap_guarded(contexts[id].uc_stack.ss_sp, STACK);
  }
  return host_ok();
}
