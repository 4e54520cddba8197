// Measures how much time a profiler takes from a busy thread.
//
// The thread descends 64 distinct frames and then only reads the clock. A gap between two
// readings is time that something else took. Gaps over 300 us are the scheduler's doing and
// are left out, which keeps the figure steady on a busy machine.
//
// usage: stall [SECONDS]      prints {"stolen_percent": ...}
#include <chrono>
#include <cstdio>
#include <cstdlib>

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

extern "C" [[gnu::noinline]] double stall_watch(double seconds) {
  const std::chrono::duration<double> wanted(seconds);
  Clock::duration running{}, stolen{};
  for (auto last = Clock::now(); running < wanted;) {
    const auto now = Clock::now();
    const auto gap = now - last;
    last = now;
    if (gap > 300us) continue;
    running += gap;
    if (gap > 500ns) stolen += gap;
  }
  return 100.0 * stolen.count() / running.count();
}

template <int Depth>
[[gnu::noinline]] double descend(double seconds) {
  volatile char locals[64 + Depth];
  locals[0] = 0;
  if constexpr (Depth == 0)
    return stall_watch(seconds) + locals[0];
  else
    return descend<Depth - 1>(seconds) + locals[0];
}

int main(int argc, char** argv) {
  constexpr double kTimeToSettle = 0.06;  // in which a profiler starts its clocks
  descend<63>(kTimeToSettle);
  std::printf("{\"stolen_percent\": %.3f}\n", descend<63>(argc > 1 ? std::atof(argv[1]) : 2));
}
