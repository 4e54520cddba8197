// Spends 300, 200 and 100 ms of CPU time in three functions, each under a caller of its own.
//
// usage: three_parts [STEP...]      the steps come first, or change how the work is done: see main
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#define KEPT __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("")

KEPT void parse(void) { BURN(300); }
KEPT void compute(void) { BURN(200); }
KEPT void render(void) { BURN(100); }

KEPT void read_request(void) {
  parse();
  NO_TAIL_CALL();
}
KEPT void answer_request(void) {
  compute();
  NO_TAIL_CALL();
}
KEPT void send_reply(void) {
  render();
  NO_TAIL_CALL();
}

KEPT int serve(void* done) {
  read_request();
  answer_request();
  send_reply();
  *(volatile int*)done = 1;
  return 0;
}

KEPT void serve_under_large_frame(int* done) {
  volatile char buffer[40 << 10];
  // The kernel's copy of a stack ends at a page that has never been touched.
  for (size_t i = 0; i < sizeof buffer; i += 1024) buffer[i] = 0;
  serve(done);
  buffer[1] = buffer[0];
}

// These calls are made past libc, so that no wrapper sees them.
static long bare_call(long number, long first, long second, long third, long fourth) {
#ifdef __aarch64__
  register long x0 __asm__("x0") = first, x1 __asm__("x1") = second, x2 __asm__("x2") = third;
  register long x3 __asm__("x3") = fourth, x8 __asm__("x8") = number;
  __asm__ volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x8) : "memory");
  number = x0;
#else
  register long r10 __asm__("r10") = fourth;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(third), "r"(r10)
                   : "rcx", "r11", "memory");
#endif
  return number;
}

static void serve_in_bare_thread(int* done) {
  static _Alignas(16) char stack[64 << 10];
#ifdef __aarch64__
  register long x0 __asm__("x0") = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
  register char* top __asm__("x1") = stack + sizeof stack;
  register long number __asm__("x8") = SYS_clone;
  register int* argument __asm__("x19") = done;
  __asm__ volatile("svc #0; cbnz x0, 1f; mov x29, #0; mov x0, x19; bl serve; mov x8, #93; svc #0; 1:"
                   : "+r"(x0)
                   : "r"(top), "r"(number), "r"(argument)
                   : "memory");
  const long result = x0;
#else
  long result = SYS_clone;
  register int* argument __asm__("r12") = done;
  __asm__ volatile(
      "syscall; test %%rax, %%rax; jnz 1f; xor %%ebp, %%ebp; mov %%r12, %%rdi; call serve;"
      "mov $60, %%eax; syscall; 1:"
      : "+a"(result)
      : "D"(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD), "S"(stack + sizeof stack),
        "r"(argument)
      : "rcx", "r11", "memory");
#endif
  while (result > 0 && !*(volatile int*)done) usleep(10000);
}

static void await_line(const char* word) {
  puts(word);
  fflush(stdout);
  getchar();
}

int main(int count, char** words) {
  int done = 0;
  for (int i = 1; i < count; i++) {
    const unsigned long all_signals = ~0UL;
    if (strcmp(words[i], "wait") == 0) await_line("ready");
    if (strcmp(words[i], "say") == 0) await_line("done");
    if (strcmp(words[i], "nap") == 0) usleep(500000);
    if (strcmp(words[i], "block") == 0) bare_call(SYS_rt_sigprocmask, SIG_BLOCK, (long)&all_signals, 0, 8);
    if (strcmp(words[i], "fork") == 0 && fork() > 0) return wait(NULL) < 0;
    if (strcmp(words[i], "bare") == 0) serve_in_bare_thread(&done);
    if (strcmp(words[i], "large") == 0) serve_under_large_frame(&done);
    if (strcmp(words[i], "serve") == 0) serve(&done);
  }
  if (!done) serve(&done);
  return 0;
}
