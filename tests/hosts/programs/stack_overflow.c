// Recurses until its stack is used up, computing all the way, and recovers on an alternate stack, as
// language runtimes do. A sample near the end has no room, and the kernel's SIGSEGV for it has no address.
#include <setjmp.h>

#include "host.h"

enum { STACK = 128 * KIB, ALTERNATE = 32 * KIB };

static _Thread_local sigjmp_buf recovery;
static volatile int depth;

static void on_overflow(int signal, siginfo_t* info, void* context) {
  (void)signal, (void)context;
  CHECK(info->si_code == SEGV_MAPERR || info->si_code == SEGV_ACCERR, "SIGSEGV with code %d", info->si_code);
  siglongjmp(recovery, 1);
}

static NOINLINE int descend(void) {
  volatile char frame[500];
  frame[0] = 1;
  host_work(40);
  return ++depth < INT_MAX ? descend() + frame[0] : 0;
}

static NOINLINE int overflow(void) {
  depth = 0;
  if (sigsetjmp(recovery, 1) == 0) descend();
  return depth;
}

static void* overflow_often(void* unused) {
  char* alternate = host_map_guarded(ALTERNATE);
  MUST(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = ALTERNATE}, NULL) == 0);
  const int first = overflow();
  for (int round = 0; round < 20; round++) CHECK(overflow() == first, "depth %d, then %d", first, depth);
  MUST(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
  host_unmap_guarded(alternate, ALTERNATE);
  return unused;
}

int main(void) {
  struct sigaction action = {.sa_sigaction = on_overflow, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  MUST(sigaction(SIGSEGV, &action, NULL) == 0);
  host_join(host_thread(overflow_often, NULL, STACK));
  host_limit(RLIMIT_STACK, STACK);
  overflow_often(NULL);
  return host_ok();
}
