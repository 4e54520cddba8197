// Makes a different system call by each of the ways in which its number can reach the kernel.
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "burn.h"

// The compiler cannot inline a weak function, or specialise it for its arguments.
#define APART __attribute__((weak))

static char buffer[1 << 20];
static int zeros;

APART void through_libc(void) { (void)!read(zeros, buffer, sizeof buffer); }

APART void through_syscall(void) { syscall(SYS_pread64, zeros, buffer, sizeof buffer, 0); }

// From glibc 2.41 on, a cancellable call passes its number like this: as a seventh argument, on the stack.
APART long enter(const void* unused, long number, long a, long b, long c) {
  (void)unused;
#ifdef __aarch64__
  register long x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c, x8 __asm__("x8") = number;
  __asm__ volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x8) : "memory");
  number = x0;
#else
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
#endif
  return number;
}

APART long check(long a, long b, long c, long d, long e, long f, long number) {
  return enter(buffer, number, a, b, c) + d + e + f;
}

APART long cancellable(long a, long b, long c, long d, long e, long f, long number) {
  return check(a, b, c, d, e, f, number);
}

APART void through_stack(void) {
  struct iovec all = {buffer, sizeof buffer};
  cancellable(zeros, (long)&all, 1, 0, 0, 0, SYS_readv);
}

// The vDSO cannot read a CPU clock, and asks the kernel.
APART void past_vdso(void) {
  for (int i = 0; i < 100; i++) cpu_ms();
}

int main(void) {
  zeros = open("/dev/zero", O_RDONLY);
  REPEAT_FOR(80) through_libc();
  REPEAT_FOR(80) through_syscall();
  REPEAT_FOR(80) through_stack();
  REPEAT_FOR(250) past_vdso();
  return 0;
}
