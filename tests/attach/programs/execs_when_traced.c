// Says "ready", and runs the command as soon as its sleeping thread is traced, or there is input.
//
// usage: execs_when_traced COMMAND...
#include <poll.h>
#include <stdatomic.h>

#include "tests/hosts/programs/host.h"

static atomic_int sleeper;

static void* sleep_for_ever(void* unused) {
  sleeper = gettid();
  while (pause() != 0) continue;
  return unused;
}

int main(int count, char** arguments) {
  MUST(count > 1);
  host_thread(sleep_for_ever, NULL, 0);
  while (sleeper == 0) continue;
  char text[4096] = "";
  snprintf(text, sizeof text, "/proc/self/task/%d/status", sleeper);
  const int status = open(text, O_RDONLY | O_CLOEXEC);
  MUST(write(STDOUT_FILENO, "ready\n", 6) == 6);
  struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  do {
    MUST(pread(status, text, sizeof text - 1, 0) > 0);
  } while (strstr(text, "TracerPid:\t0") != NULL && poll(&input, 1, 0) == 0);
  execvp(arguments[1], arguments + 1);
  host_fail("%s: %m", arguments[1]);
}
