// Tracks writes with protected pages, as a garbage collector does, and jumps out of other faults.
// Its handler must see only its own faults, each with the right address, and never a profiler's probe.
#include <setjmp.h>

#include "host.h"

enum { PAGES = 64, ALTERNATE = 64 * KIB };

static char *heap, *alternate;
static char* volatile expected;
static volatile sig_atomic_t faults, jump;
static sigjmp_buf recovery;

static void on_fault(int signal, siginfo_t* info, void* context) {
  (void)signal;
  char* frame = context;
  CHECK(info->si_addr == expected, "a fault at %p, not at %p", info->si_addr, (void*)expected);
  CHECK(frame >= alternate && frame < alternate + ALTERNATE, "the handler is not on the host's stack");
  faults++;
  host_work(30);
  if (jump) siglongjmp(recovery, 1);
  MUST(mprotect(expected, PAGE, PROT_READ | PROT_WRITE) == 0);
}

static NOINLINE void touch(int page) {
  expected = heap + page * PAGE;
  if (sigsetjmp(recovery, 1) == 0) *(volatile char*)expected = 1;
  CHECK(!host_is_blocked(SIGURG) && !host_is_blocked(SIGSEGV), "the handler's mask outlived it");
  host_work(30);
}

int main(void) {
  heap = host_map_guarded(PAGES * PAGE);
  alternate = host_map_guarded(ALTERNATE);
  MUST(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = ALTERNATE}, NULL) == 0);
  struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  for (int round = 0; round < 100; round++) {
    if (round == 50) sigfillset(&action.sa_mask);
    MUST(sigaction(SIGSEGV, &action, NULL) == 0 && mprotect(heap, PAGES * PAGE, PROT_NONE) == 0);
    faults = 0;
    jump = round % 2;
    for (int page = 0; page < PAGES; page++) touch(page);
    CHECK(faults == PAGES, "%d faults on %d pages", faults, PAGES);
  }
  return host_ok();
}
