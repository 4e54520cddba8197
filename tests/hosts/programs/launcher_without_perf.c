// Runs a command under a seccomp filter that refuses perf_event_open: with an error, as a container's
// does, or by killing the caller, as a service manager's does.
//
// usage: launcher_without_perf error|kill COMMAND...
#include "filter.h"

int main(int argc, char** argv) {
  CHECK(argc > 2, "usage: launcher_without_perf error|kill COMMAND...");
  static const int refused[] = {SYS_perf_event_open};
  const int kills = strcmp(argv[1], "kill") == 0;
  install_by_prctl(FILTER_REFUSING(refused, kills ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM));
  execvp(argv[2], argv + 2);
  host_fail("%s: %m", argv[2]);
}
