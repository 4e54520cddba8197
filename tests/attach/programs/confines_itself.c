// One thread puts a deadly seccomp filter on all, at the worst moment. Says "ready", and ends for SIGUSR1.
//
// usage: confines_itself spinning|napping|told
// The first two wait for a library to be loaded. The last waits for a line of input.
#include <link.h>

#include "tests/hosts/programs/filter.h"

static const int allowed[] = {SYS_write,          SYS_futex,        SYS_exit,          SYS_exit_group,
                              SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigsuspend, SYS_madvise};

static int count_modules(void) {
  int count = 0;
  for (const volatile struct link_map* module = _r_debug.r_map; module != NULL; module = module->l_next)
    count++;
  return count;
}

static void* confine(void* when) {
  const int before = count_modules();
  MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && write(STDOUT_FILENO, "ready\n", 6) == 6);
  if (strcmp(when, "told") == 0) {
    MUST(getchar() == '\n');
  } else {
    while (count_modules() == before) {
      if (strcmp(when, "napping") == 0) usleep(20);
    }
  }
  MUST(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, FILTER_ALLOWING(allowed)) ==
       0);
  MUST(write(STDOUT_FILENO, "confined\n", 9) == 9);
  return NULL;
}

static void leave(int signal) { _exit(signal == SIGUSR1 ? 0 : 1); }

int main(int count, char** arguments) {
  sigset_t none;
  MUST(count == 2 && sigemptyset(&none) == 0 && signal(SIGUSR1, leave) != SIG_ERR);
  host_thread(confine, arguments[1], 0);
  sigsuspend(&none);
  host_fail("the wait was cut short");
}
