// Spends time in known places and prints what it measured, for a profile to be held against.
//
// Thread "crunch" interleaves three functions and a kernel-heavy read in slices of random
// length, so no sampling period can fall into step with it. Thread "waiter" blocks in three
// ways. Thread "deep" burns CPU under 1,000 frames.
//
// usage: split [SECONDS [WEIGHT_A WEIGHT_B WEIGHT_C WEIGHT_KERNEL]]
// prints {"cpu_ms": {function: ms}, "wait_ms": {function: ms}, "interrupted": count}
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <random>
#include <thread>

namespace {

std::atomic<bool> done;
std::atomic<long> interrupted;

double milliseconds(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

template <class Work>
[[gnu::always_inline]] inline void add_time(double& total, clockid_t clock, Work work) {
  const double start = milliseconds(clock);
  work();
  total += milliseconds(clock) - start;
}

// `salt` keeps the compiler from folding the callers into one function.
[[gnu::always_inline]] inline void inlined_burn(long rounds, unsigned long salt) {
  for (unsigned long state = salt; rounds > 0; --rounds) {
    state = state * 6364136223846793005UL + salt;
    asm volatile("" : "+r"(state));
  }
}

}  // namespace

extern "C" {

[[gnu::noinline]] void burn_a(long rounds) { inlined_burn(rounds, 3); }
[[gnu::noinline]] void burn_b(long rounds) { inlined_burn(rounds, 5); }
[[gnu::noinline]] void burn_c(long rounds) { inlined_burn(rounds, 7); }

[[gnu::noinline]] void burn_in_kernel(long rounds) {
  static const int source = open("/dev/urandom", O_RDONLY);
  static char bytes[1 << 16];
  for (long left = rounds / 2; left > 0; left -= sizeof bytes)
    if (read(source, bytes, sizeof bytes) != sizeof bytes) ++interrupted;
}

[[gnu::noinline]] void wait_in_sleep() {
  const timespec span{0, 110'000'000};
  if (nanosleep(&span, nullptr) != 0) ++interrupted;
}

[[gnu::noinline]] void wait_in_poll() {
  if (poll(nullptr, 0, 63) != 0) ++interrupted;
}

[[gnu::noinline]] void wait_on_condition() {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable().wait_for(lock, std::chrono::milliseconds(37), [] { return false; });
}

[[gnu::noinline]] long recurse(int depth) {
  volatile long keep_frame = depth;
  if (depth == 0)
    inlined_burn(100'000'000, 9);
  else
    recurse(depth - 1);
  return keep_frame;
}

}  // extern "C"

int main(int argc, char** argv) {
  const double seconds = argc > 1 ? std::atof(argv[1]) : 3;
  std::array<double, 4> weights{40, 25, 10, 25};
  if (argc > 5)
    for (int i = 0; i < 4; ++i) weights[i] = std::atof(argv[2 + i]);

  std::array<double, 4> cpu{};
  std::array<double, 3> wait{};

  std::thread([] {
    pthread_setname_np(pthread_self(), "deep");
    recurse(1000);
  }).join();

  std::thread waiter([&] {
    pthread_setname_np(pthread_self(), "waiter");
    while (!done) {
      add_time(wait[0], CLOCK_MONOTONIC, wait_in_sleep);
      add_time(wait[1], CLOCK_MONOTONIC, wait_in_poll);
      add_time(wait[2], CLOCK_MONOTONIC, wait_on_condition);
    }
  });

  std::thread([&] {
    pthread_setname_np(pthread_self(), "crunch");
    constexpr std::array burners{burn_a, burn_b, burn_c, burn_in_kernel};
    std::mt19937 random(1);
    std::discrete_distribution<int> pick(weights.begin(), weights.end());
    std::uniform_int_distribution<long> length(1'000'000, 8'000'000);
    while (milliseconds(CLOCK_THREAD_CPUTIME_ID) < seconds * 1e3) {
      const int which = pick(random);
      add_time(cpu[which], CLOCK_THREAD_CPUTIME_ID, [&] { burners[which](length(random)); });
    }
  }).join();

  done = true;
  waiter.join();
  std::printf(R"({"cpu_ms": {"burn_a": %.1f, "burn_b": %.1f, "burn_c": %.1f, "burn_in_kernel": %.1f}, )"
              R"("wait_ms": {"wait_in_sleep": %.1f, "wait_in_poll": %.1f, "wait_on_condition": %.1f}, )"
              R"("interrupted": %ld})"
              "\n",
              cpu[0], cpu[1], cpu[2], cpu[3], wait[0], wait[1], wait[2], interrupted.load());
}
