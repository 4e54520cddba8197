// Two threads on one core pass a byte to and fro through pipes, which is nearly all context switches.
//
// usage: ping_pong [ROUNDS]      prints {"ns_per_round": ...}, in CPU time
#include <sched.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <thread>

int main(int argc, char** argv) {
  const long rounds = argc > 1 ? std::atol(argv[1]) : 500'000;
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(sched_getcpu(), &cores);
  int there[2], back[2];
  if (sched_setaffinity(0, sizeof cores, &cores) != 0 || pipe(there) != 0 || pipe(back) != 0) return 1;
  std::thread echo([&] {
    for (char byte = 0; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;) {
    }
  });
  char byte = 0;
  for (long round = 0; round < rounds; ++round) {
    if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) std::abort();
  }
  close(there[1]);
  echo.join();
  std::printf("{\"ns_per_round\": %.1f}\n", 1e9 * std::clock() / CLOCKS_PER_SEC / rounds);
}
