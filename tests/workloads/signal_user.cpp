// Spends 300 ms of CPU time in `before_signal` and 300 ms in `after_signal`, in pieces of 3 ms. Each piece of
// the second comes of a signal, in the way that the argument names.
//
// usage: signal_user masked|onstack|suspend|fault|urgent|signalfd|forked
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>
#include <csetjmp>
#include <csignal>
#include <ctime>
#include <string_view>

namespace {

constexpr int kPieces = 100;

sigjmp_buf recovery;
sigset_t all, none, urgent;

double cpu_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

// The pieces vary in length, so that they do not keep step with the kernel's tick.
[[gnu::always_inline]] inline void spin(unsigned long salt) {
  static int pieces;
  unsigned long state = salt;
  for (const double end = cpu_milliseconds() + 2 + pieces++ / 2 * 37 % 101 / 50.0;
       cpu_milliseconds() < end;) {
    for (int i = 0; i < 50000; ++i) {
      state = state * 6364136223846793005UL + salt;
      asm volatile("" : "+r"(state));
    }
  }
}

extern "C" [[gnu::noinline]] void before_signal() { spin(3); }
extern "C" [[gnu::noinline]] void after_signal() { spin(5); }

void on_signal(int /*signal*/) { after_signal(); }

// As a virtual machine's handler does, it allows a further fault.
void on_fault(int signal) {
  sigset_t own = none;
  sigaddset(&own, signal);
  sigprocmask(SIG_UNBLOCK, &own, nullptr);
  after_signal();
  siglongjmp(recovery, 1);
}

void serve_signalfd() {
  signalfd_siginfo info{};
  const int latch = signalfd(-1, &urgent, 0);
  for (int i = 0; i < kPieces; ++i) {
    before_signal();
    if (kill(getpid(), SIGURG) != 0 || read(latch, &info, sizeof info) != sizeof info) _exit(1);
    after_signal();
  }
}

// PostgreSQL 15 starts its background processes like this.
void fork_server(int /*signal*/) {
  if (fork() != 0) return;
  sigprocmask(SIG_SETMASK, &urgent, nullptr);
  serve_signalfd();
  _exit(0);
}

void handle(int signal, void (*handler)(int), const sigset_t* mask, int flags) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_mask = *mask;
  action.sa_flags = flags;
  sigaction(signal, &action, nullptr);
}

void cause_signal(std::string_view way) {
  if (way != "fault") {
    raise(way == "urgent" ? SIGURG : SIGUSR1);
    if (way == "suspend") sigsuspend(&none);
  } else if (sigsetjmp(recovery, 1) == 0) {
    __builtin_trap();
  }
}

}  // namespace

int main(int argc, char** argv) {
  static char stack[64 << 10];
  if (argc != 2) return 2;
  std::string_view way = argv[1];
  sigfillset(&all);
  sigaddset(&urgent, SIGURG);
  const stack_t alternate{stack, 0, sizeof stack};
  sigaltstack(&alternate, nullptr);
  if (way == "suspend" || way == "signalfd") sigprocmask(SIG_BLOCK, &all, nullptr);
  if (way == "signalfd") {
    serve_signalfd();
    return 0;
  }
  if (way == "forked") {
    int status = 1;
    handle(SIGUSR1, fork_server, &all, 0);
    raise(SIGUSR1);
    wait(&status);
    return status == 0 ? 0 : 1;
  }
  handle(SIGUSR1, on_signal, &all, way == "onstack" ? SA_ONSTACK : 0);
  for (const int trap : {SIGILL, SIGTRAP}) handle(trap, on_fault, &all, 0);  // which one depends on the CPU
  handle(SIGURG, on_signal, &none, 0);
  for (int i = 0; i < kPieces; ++i) {
    before_signal();
    cause_signal(way);
  }
  return 0;
}
