// Computes on a fiber's stack too small for a signal frame, and on a thread's stack that it unmaps at
// once. Last, a handler that asks for an alternate stack, where none is set, needs a megabyte: it must
// get the thread's own stack, not a profiler's small one.
#include <ucontext.h>

#include "host.h"

enum { FIBER = 512, THREAD = 128 * KIB };

static void fiber(void) { host_work(150 * MS); }

static void run_fiber(void) {
  static ucontext_t caller, context;
  MUST(getcontext(&context) == 0);
  context.uc_stack = (stack_t){.ss_sp = host_map_guarded(PAGE), .ss_size = FIBER};
  context.uc_link = &caller;
  makecontext(&context, fiber, 0);
  MUST(swapcontext(&caller, &context) == 0);
}

static void run_thread(void) {
  pthread_attr_t attributes;
  pthread_t thread;
  char* stack = host_map_guarded(THREAD);
  MUST(pthread_attr_init(&attributes) == 0 && pthread_attr_setstack(&attributes, stack, THREAD) == 0);
  MUST(pthread_create(&thread, &attributes, host_worker, NULL) == 0);
  host_join(thread);
  host_unmap_guarded(stack, THREAD);
}

static void hungry_handler(int signal) {
  volatile char buffer[MIB];
  for (int i = MIB - 1; i >= 0; i -= KIB) buffer[i] = (char)signal;
  host_work(100 * MS);
  for (int i = MIB - 1; i >= 0; i -= KIB) CHECK(buffer[i] == signal, "the handler's stack was overwritten");
}

int main(void) {
  run_fiber();
  for (int i = 0; i < 4; i++) run_thread();
  MUST(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = hungry_handler, .sa_flags = SA_ONSTACK}, NULL) ==
       0);
  MUST(raise(SIGUSR1) == 0);
  return host_ok();
}
