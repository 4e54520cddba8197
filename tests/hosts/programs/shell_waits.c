// Ignores SIGURG, and does all its work while another thread waits in system(). A profiler that lets the
// kernel ignore the signal for the shell's sake gets no sample. One that replaces system() must keep all its
// rules.
#include "host.h"

static int started[2];

static void on_interrupt(int signal) { host_fail("signal %d arrived during system()", signal); }

static void* run_endless_shell(void* unused) {
  char command[64];
  snprintf(command, sizeof command, "echo $$ >&%d; exec sleep 30", started[1]);
  host_fail("system() returned %d", system(command));
  return unused;
}

static void* spawn_often(void* unused) {
  for (int i = 0; i < 15; i++)
    MUST(pclose(popen("LD_PRELOAD= exec grep -Eq '^SigIgn:.*[4-7c-f].{5}$' /proc/self/status", "r")) == 0);
  return unused;
}

int main(void) {
  MUST(signal(SIGURG, SIG_IGN) != SIG_ERR && signal(SIGINT, on_interrupt) != SIG_ERR && pipe(started) == 0);
  MUST(system(NULL) != 0);
  MUST(system("exit 3") == W_EXITCODE(3, 0));
  MUST(system("kill -INT $PPID; kill -INT $$") == W_EXITCODE(0, SIGINT));

  // One thread's spawn must not restore the handler under another's.
  const pthread_t spawner = host_thread(spawn_often, NULL, 0);
  spawn_often(NULL);
  host_join(spawner);

  const pthread_t waiter = host_thread(run_endless_shell, NULL, 0);
  char shell[16] = "";
  MUST(read(started[0], shell, sizeof shell - 1) > 0);
  host_work(200 * MS);
  MUST(pthread_cancel(waiter) == 0 && host_join(waiter) == PTHREAD_CANCELED);
  CHECK(kill(atoi(shell), 0) == -1 && errno == ESRCH, "the shell has outlived a cancelled system()");
  CHECK(host_disposition(SIGINT) == on_interrupt && !host_is_blocked(SIGCHLD),
        "system() has left its settings");
  return host_ok();
}
