// Runs a command under a seccomp filter that refuses perf_event_open: with an error, as a container's
// does, or by killing the caller, as a service manager's does. An older container's also refuses the calls
// that copy another process's memory.
//
// usage: launcher_without_perf error|older|kill COMMAND...
#include "filter.h"

int main(int argc, char** argv) {
  CHECK(argc > 2, "usage: launcher_without_perf error|older|kill COMMAND...");
  static const int refused[] = {SYS_perf_event_open, SYS_process_vm_readv, SYS_process_vm_writev,
                                SYS_pidfd_getfd};
  const int count = strcmp(argv[1], "older") == 0 ? COUNT(refused) : 1;
  const uint32_t action = strcmp(argv[1], "kill") == 0 ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM;
  install_by_prctl(filter_of(refused, count, action, SECCOMP_RET_ALLOW));
  execvp(argv[2], argv + 2);
  host_fail("%s: %m", argv[2]);
}
