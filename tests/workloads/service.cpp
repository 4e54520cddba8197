// Does what each line of its input says, and then prints "done N" for the N-th line.
//
//   request      allocates 1,000 blocks of 100 bytes in `handle_request`, and keeps one of them
//   thread       the same on a new thread
//   child        the same in a forked child, which then ends
//   wander       runs for half a second of CPU time under ever new stacks, 1,000 frames deep
//   scatter      keeps 150,000 blocks of 64 bytes, each from a stack of its own
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <iostream>
#include <random>
#include <string>
#include <thread>
#include <utility>

namespace {

void* volatile kept;
volatile int sink;
std::minstd_rand generator;

using Step = void(int depth, bool allocates);
Step* random_step();

template <int kNumber>
[[gnu::noinline]] void step(int depth, bool allocates) {
  if (depth > 0) {
    random_step()(depth - 1, allocates);
  } else if (allocates) {
    kept = std::malloc(64);
  } else {
    for (int i = 0; i < 100'000; ++i) sink = i;
  }
  sink = kNumber;
}

Step* random_step() {
  static constexpr std::array<Step*, 8> kSteps{step<0>, step<1>, step<2>, step<3>,
                                               step<4>, step<5>, step<6>, step<7>};
  return kSteps[generator() / 16 % kSteps.size()];
}

}  // namespace

extern "C" [[gnu::noinline]] void handle_request() {
  for (int i = 0; i < 1000; ++i) {
    kept = std::malloc(100);
    if (i > 0) std::free(kept);
  }
}

int main() {
  int lines = 0;
  for (std::string line; std::getline(std::cin, line);) {
    if (line == "request") handle_request();
    if (line == "thread") std::thread(handle_request).join();
    if (line == "child") {
      if (fork() == 0) {
        handle_request();
        _exit(0);
      }
      wait(nullptr);
    }
    if (line == "wander") {
      for (const clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;) step<0>(1000, false);
    }
    if (line == "scatter") {
      for (int i = 0; i < 150'000; ++i) step<0>(20, true);
    }
    std::printf("done %d\n", ++lines);
    std::fflush(stdout);
  }
}
