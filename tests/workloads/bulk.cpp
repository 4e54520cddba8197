// Does one cheap thing very many times, so that what a profiler spends on each shows.
//
// usage: bulk blocks COUNT    allocates blocks at 64 stacks, and frees none
//        bulk workers COUNT   forks workers that sleep for 6 s, and wake briefly twice a second
//        bulk spans COUNT     makes spans that all have different names, 5 µs apart
#include <gyre/gyre.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

void* kept;

void work_for(microseconds time) {
  for (const auto end = Clock::now() + time; Clock::now() < end;) continue;
}

[[gnu::noinline]] void keep_block(long depth) {
  if (depth > 0) {
    keep_block(depth - 1);
    asm volatile("");  // no tail call
    return;
  }
  auto* block = static_cast<void**>(std::malloc(24));
  *block = kept;
  kept = block;
}

void fork_workers(long count) {
  for (long worker = 0; worker < count; ++worker) {
    if (fork() != 0) continue;
    for (int nap = 0; nap < 12; ++nap) {
      usleep(500'000);
      work_for(microseconds(10));
    }
    _exit(0);
  }
  while (wait(nullptr) > 0) continue;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string what = argc == 3 ? argv[1] : "";
  const long count = argc == 3 ? std::atol(argv[2]) : 0;
  if (what == "blocks") {
    for (long block = 0; block < count; ++block) keep_block(block % 64);
  } else if (what == "workers") {
    fork_workers(count);
  } else if (what == "spans") {
    for (long number = 0; number < count; ++number) {
      const gyre::Span span(("GET /orders/" + std::to_string(number)).c_str());
      work_for(microseconds(5));
    }
  } else {
    std::fputs("usage: bulk blocks|workers|spans COUNT\n", stderr);
    return 2;
  }
}
