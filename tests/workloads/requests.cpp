// Threads whose wall time is known, for a profile's spans and waits to be held against.
//
// usage: requests spans SECONDS MICROSECONDS   spans of about that length, with other work and sleep between
//        requests tail                         200 short requests, of which two wait for long
//        requests crowd SECONDS THREADS        busy threads and a light sleeper on one core
//        requests pool SECONDS THREADS         threads that all wake now and then
// The last two print {thread: [least, most]}, the bounds of its life in milliseconds.
#include <gyre/gyre.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

// `salt` keeps the compiler from folding the callers into one function, and from making a tail call.
template <int salt>
[[gnu::always_inline]] inline void work(int time) {
  for (const auto end = Clock::now() + microseconds(time); Clock::now() < end;)
    asm volatile("" : : "r"(salt));
}

template <int salt>
[[gnu::always_inline]] inline void nap(int time) {
  usleep(time);
  asm volatile("" : : "r"(salt));
}

}  // namespace

extern "C" {

[[gnu::noinline]] void work_outside(int time) { work<1>(time); }
[[gnu::noinline]] void work_in_compute(int time) { work<2>(time); }
[[gnu::noinline]] void work_in_query(int time) { work<3>(time); }
[[gnu::noinline]] void nap_outside(int time) { nap<1>(time); }
[[gnu::noinline]] void nap_in_query(int time) { nap<2>(time); }
[[gnu::noinline]] void wait_for_backend(int time) {
  int ends[2];
  if (pipe(ends) != 0) std::abort();
  pollfd reply{ends[0], POLLIN, 0};
  poll(&reply, 1, time / 1000);
  for (const int end : ends) close(end);
}

}  // extern "C"

namespace {

void run_spans(Clock::time_point end, int length) {
  std::mt19937 random(1);
  std::uniform_int_distribution<int> about(length * 3 / 4, length * 5 / 4);
  while (Clock::now() < end) {
    nap_outside(about(random));
    {
      const gyre::Span span("compute");
      work_in_compute(about(random));
    }
    work_outside(about(random) / 2);
    const gyre::Span span("query");
    nap_in_query(about(random) / 2);
    work_in_query(about(random) / 2);
  }
}

void run_tail() {
  for (int number = 0; number < 200; ++number) {
    nap_outside(1000);
    const gyre::Span span("request");
    work_in_compute(1000);
    if (number == 80 || number == 150) wait_for_backend(number == 80 ? 400'000 : 600'000);
  }
}

template <class Step>
void run_threads(Clock::time_point end, int count, Step step) {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  std::vector<Clock::time_point> created;
  std::vector<Milliseconds> lives(count);
  std::vector<std::thread> threads;
  for (int i = 0; i < count; ++i) {
    created.push_back(Clock::now());
    threads.emplace_back([&, i] {
      const auto start = Clock::now();
      pthread_setname_np(pthread_self(), ("t" + std::to_string(i)).c_str());
      while (Clock::now() < end) step(i);
      lives[i] = Clock::now() - start;
    });
  }
  for (int i = 0; i < count; ++i) {
    threads[i].join();
    std::printf("%s\"t%d\": [%.1f, %.1f]", i == 0 ? "{" : ", ", i, lives[i].count(),
                Milliseconds(Clock::now() - created[i]).count());
  }
  std::puts("}");
}

void keep_to_one_core() {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(sched_getcpu(), &cores);
  if (sched_setaffinity(0, sizeof cores, &cores) != 0) std::abort();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  const auto end = Clock::now() + microseconds(argc > 3 ? static_cast<long>(std::atof(argv[2]) * 1e6) : 0);
  const int number = argc > 3 ? std::atoi(argv[3]) : 0;
  if (mode == "spans") {
    run_spans(end, number);
  } else if (mode == "tail") {
    run_tail();
  } else if (mode == "crowd") {
    keep_to_one_core();
    run_threads(end, number + 1, [](int thread) {
      if (thread == 0) nap_outside(2000);
      work_outside(500);
    });
  } else if (mode == "pool") {
    run_threads(end, number, [](int thread) { nap_outside(100'000 + 100 * thread); });
  } else {
    return 2;
  }
}
