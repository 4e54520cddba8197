// Runs a command, and waits for all that it starts, detached processes too. Writes to descriptor 3 the
// command's wall seconds, the CPU seconds of them all, and the peak resident KiB of the largest. Then
// come the same two for the detached process that ends last, such as a collector.
//
// usage: stopwatch COMMAND... 3>FILE
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

int main(int argc, char** argv) {
  constexpr int kResults = 3;
  if (argc < 2 || fcntl(kResults, F_SETFD, FD_CLOEXEC) != 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
    return 2;
  const auto start = std::chrono::steady_clock::now();
  const pid_t command = fork();
  if (command == 0) _exit(execvp(argv[1], argv + 1));
  waitpid(command, nullptr, 0);
  const std::chrono::duration<double> wall = std::chrono::steady_clock::now() - start;
  rusage last{};
  while (wait4(-1, nullptr, 0, &last) > 0) continue;

  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  const auto seconds = [](const rusage& used) {
    return used.ru_utime.tv_sec + used.ru_stime.tv_sec +
           (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
  };
  dprintf(kResults, "%f %f %ld %f %ld\n", wall.count(), seconds(usage), usage.ru_maxrss, seconds(last),
          last.ru_maxrss);
}
