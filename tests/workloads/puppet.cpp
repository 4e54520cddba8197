// Does what its arguments say, in order, so that a test can stage what it wants to find in a profile.
// Times are milliseconds of the thread's own CPU time, which a busy machine does not stretch.
//
// usage: puppet STEP[=VALUE]...      see kSteps
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <latch>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace {

double cpu_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

// `salt` keeps the compiler from folding the callers into one function.
[[gnu::always_inline]] inline void spin(double milliseconds, unsigned long salt) {
  unsigned long state = salt;
  for (const double end = cpu_milliseconds() + milliseconds; cpu_milliseconds() < end;)
    for (int i = 0; i < 100'000; ++i) asm volatile("" : "+r"(state = state * 6364136223846793005UL + salt));
}

}  // namespace

namespace stage {

template <class T>
[[gnu::noinline]] void act(T milliseconds) {
  spin(milliseconds, 11);
}

}  // namespace stage

extern "C" {

[[gnu::noinline]] void burn_a(double milliseconds) { spin(milliseconds, 3); }
[[gnu::noinline]] void burn_b(double milliseconds) { spin(milliseconds, 5); }
[[gnu::noinline]] void burn_c(double milliseconds) { spin(milliseconds, 7); }

[[gnu::noinline]] int descend(int depth, double milliseconds) {
  volatile int keep_frame = depth;
  if (depth > 1) {
    descend(depth - 1, milliseconds);
  } else {
    burn_a(milliseconds);
  }
  return keep_frame;
}

// Calls itself from one of two places by each bit of `path`, so that each path is another stack.
[[gnu::noinline]] int wander(unsigned long path) {
  volatile int keep_frame = 0;
  if (path <= 1) {
    burn_a(0.1);
  } else if (path % 2 == 0) {
    keep_frame = wander(path / 2) + 1;
  } else {
    keep_frame = wander(path / 2) * 3;
    asm volatile("nop");
  }
  return keep_frame;
}

// Leaves one block behind, under a stack that `path` picks as in `wander`.
[[gnu::noinline]] int leak(unsigned long path) {
  static void* volatile block;
  volatile int keep_frame = 0;
  if (path <= 1) {
    block = std::malloc(64);
    keep_frame = block != nullptr;
  } else if (path % 2 == 0) {
    keep_frame = leak(path / 2) + 1;
  } else {
    keep_frame = leak(path / 2) * 3;
    asm volatile("nop");
  }
  return keep_frame;
}

// Spends its time in the vDSO and in the stub that leads there.
[[gnu::noinline]] void read_clocks(double milliseconds) {
  timespec now{};
  for (const double end = cpu_milliseconds() + milliseconds; cpu_milliseconds() < end;)
    for (int i = 0; i < 10'000; ++i) clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

// Spends its time in code that has no unwind table and no frame pointer, in a frame whose size is not fixed.
void spin_untraceably(long rounds);
#ifdef __aarch64__
asm(R"(
  .pushsection .text.untraceable, "ax"
  .type spin_untraceably, %function
spin_untraceably:
  stp x29, x30, [sp, #-16]!
  clz x1, x0
  sub sp, sp, x1, lsl #4
  mov x29, #8
  mov x30, #8
1:subs x0, x0, #1
  b.ne 1b
  add sp, sp, x1, lsl #4
  ldp x29, x30, [sp], #16
  ret
  .size spin_untraceably, . - spin_untraceably
  .popsection)");
#else
asm(R"(
  .pushsection .text.untraceable, "ax"
  .type spin_untraceably, @function
spin_untraceably:
  push %rbp
  popcnt %rdi, %rsi
  shl $4, %rsi
  sub %rsi, %rsp
  mov $8, %ebp
1:dec %rdi
  jnz 1b
  add %rsi, %rsp
  pop %rbp
  ret
  .size spin_untraceably, . - spin_untraceably
  .popsection)");
#endif

[[gnu::noinline]] void touch_pages(size_t mebibytes) {
  void* memory = mmap(nullptr, mebibytes << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, mebibytes << 20, MADV_NOHUGEPAGE);
  for (size_t offset = 0; offset < mebibytes << 20; offset += 4096)
    static_cast<volatile char*>(memory)[offset] = 1;
}

[[gnu::noinline]] void stay_idle() {
  for (;;) pause();
}

static double handler_milliseconds;

[[gnu::noinline]] void on_signal(int) {
  burn_a(handler_milliseconds);
  handler_milliseconds = 0;
}

[[gnu::noinline]] void raise_and_burn(double milliseconds) {
  handler_milliseconds = milliseconds;
  if (std::signal(SIGUSR1, on_signal) == SIG_ERR || std::raise(SIGUSR1) != 0) std::abort();
}

}  // extern "C"

namespace {

// All are alive at once. Every hundredth then burns for 50 ms.
void crowd(int count) {
  std::latch started(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 1; i <= count; ++i) {
    threads.emplace_back([&started, i] {
      started.arrive_and_wait();
      if (i % 100 == 0) burn_b(50);
    });
  }
}

// All are alive at once, for as long as it takes to fork them and half a second more.
void fork_workers(int count) {
  int gate[2];
  if (pipe(gate) != 0) std::abort();
  for (int i = 0; i < count; ++i) {
    if (fork() != 0) continue;
    close(gate[1]);
    char byte = 0;
    _exit(static_cast<int>(read(gate[0], &byte, 1)));
  }
  usleep(500'000);
  close(gate[1]);
  while (wait(nullptr) > 0) continue;
}

// Threads and processes come and go, with stacks that never repeat.
void churn(double seconds) {
  for (const time_t start = time(nullptr); difftime(time(nullptr), start) < seconds;) {
    for (int i = 0; i < 10; ++i) {
      std::thread([] {
        for (int path = 0; path < 10; ++path) wander(random());
      }).join();
    }
    if (fork() == 0) _exit(wander(random()) * 0);
    wait(nullptr);
    usleep(50'000);
  }
}

void burn_in_thread(const char* name) {
  std::thread([name] {
    pthread_setname_np(pthread_self(), "unnamed");
    burn_c(50);
    pthread_setname_np(pthread_self(), name);
    burn_c(50);
  }).join();
}

void await_line() {
  char byte = 0;
  while (byte != '\n') {
    const ssize_t count = read(STDIN_FILENO, &byte, 1);
    if (count == 0) return;
    if (count < 0) std::abort();
  }
}

struct Step {
  std::string_view name;
  void (*perform)(const char* value);
};

constexpr Step kSteps[] = {
    {"a", [](const char* ms) { burn_a(std::atof(ms)); }},
    {"b", [](const char* ms) { burn_b(std::atof(ms)); }},
    {"c", [](const char* ms) { burn_c(std::atof(ms)); }},
    {"template", [](const char* ms) { stage::act(std::atoi(ms)); }},
    {"handler", [](const char* ms) { raise_and_burn(std::atof(ms)); }},
    {"clocks", [](const char* ms) { read_clocks(std::atof(ms)); }},
    {"untraceable", [](const char*) { spin_untraceably(500'000'000); }},
    {"deep", [](const char* frames) { descend(std::atoi(frames), 200); }},
    {"wander",
     [](const char* paths) {
       for (int i = std::atoi(paths); i > 0; --i) wander(random());
     }},
    {"leak",
     [](const char* blocks) {
       for (int i = std::atoi(blocks); i > 0; --i) leak(random());
     }},
    {"workers", [](const char* count) { fork_workers(std::atoi(count)); }},
    {"thread", burn_in_thread},
    {"brief",
     [](const char* threads) {
       for (int i = std::atoi(threads); i > 0; --i) std::thread(burn_c, 0.5).join();
     }},
    {"busy",
     [](const char* threads) {
       for (int i = std::atoi(threads); i > 0; --i) std::thread(burn_c, 1e9).detach();
     }},
    {"title", [](const char* text) { std::memmove(program_invocation_name, text, std::strlen(text) + 1); }},
    {"crowd", [](const char* threads) { crowd(std::atoi(threads)); }},
    {"churn", [](const char* seconds) { churn(std::atof(seconds)); }},
    {"touch", [](const char* mebibytes) { touch_pages(std::atoi(mebibytes)); }},
    {"idle",
     [](const char* threads) {
       for (int i = std::atoi(threads); i > 0; --i) std::thread(stay_idle).detach();
     }},
    {"sleep", [](const char* ms) { usleep(std::atoi(ms) * 1000); }},
    {"hide", [](const char*) { prctl(PR_SET_DUMPABLE, 0); }},
    {"say", [](const char* text) { dprintf(STDOUT_FILENO, "%s\n", text); }},
    {"wait", [](const char*) { await_line(); }},
    {"raise", [](const char* signal) { std::raise(std::atoi(signal)); }},
    {"fault", [](const char*) { *reinterpret_cast<volatile int*>(std::atol("8")) = 0; }},
    {"abort", [](const char*) { std::abort(); }},
    {"exit", [](const char* status) { std::exit(std::atoi(status)); }},
    {"_exit", [](const char* status) { _exit(std::atoi(status)); }},
    // The child takes the remaining steps, and the parent ends: at once, or when the child has.
    {"detach",
     [](const char*) {
       if (fork() != 0) std::exit(0);
     }},
    {"fork",
     [](const char*) {
       if (fork() != 0) std::exit(wait(nullptr) < 0);
     }},
};

bool perform(const char* argument) {
  const char* end = strchrnul(argument, '=');
  for (const Step& step : kSteps) {
    if (step.name != std::string_view(argument, end)) continue;
    step.perform(*end == '=' ? end + 1 : end);
    return true;
  }
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    // "exec PROGRAM ARGUMENT..." takes all the rest.
    if (std::string_view(argv[i]) == "exec") execvp(argv[i + 1], argv + i + 1);
    if (!perform(argv[i])) {
      std::fprintf(stderr, "puppet: cannot %s\n", argv[i]);
      return 2;
    }
  }
}
