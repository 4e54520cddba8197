// System calls that go past libc and gyre's wrappers.
#pragma once

#include <signal.h>
#include <stddef.h>
#include <sys/syscall.h>

// Makes the call with the stack pointer at `sp`, or where it is if that is null. `*kept` is in a vector
// register meanwhile.
static inline long raw_call_on(void* sp, double* kept, long number, long first, long second, long third,
                               long fourth) {
#ifdef __aarch64__
  register long x0 __asm__("x0") = first;
  register long x1 __asm__("x1") = second;
  register long x2 __asm__("x2") = third;
  register long x3 __asm__("x3") = fourth;
  register long x8 __asm__("x8") = number;
  if (sp == NULL) {
    __asm__ volatile("svc #0" : "+r"(x0), "+w"(*kept), "+r"(x8) : "r"(x1), "r"(x2), "r"(x3) : "memory");
  } else {
    __asm__ volatile("mov x9, sp; mov sp, %[sp]; svc #0; mov sp, x9"
                     : "+r"(x0), "+r"(x8)
                     : [sp] "r"(sp), "r"(x1), "r"(x2), "r"(x3)
                     : "x9", "memory");
  }
  return x0;
#else
  register long r10 __asm__("r10") = fourth;
  if (sp == NULL) {
    __asm__ volatile("syscall"
                     : "+a"(number), "+x"(*kept)
                     : "D"(first), "S"(second), "d"(third), "r"(r10)
                     : "rcx", "r11", "memory");
  } else {
    __asm__ volatile("xchg %%rsp, %%rbx; syscall; xchg %%rsp, %%rbx"
                     : "+a"(number)
                     : "b"(sp), "D"(first), "S"(second), "d"(third), "r"(r10)
                     : "rcx", "r11", "memory");
  }
  return number;
#endif
}

static inline long raw_sigaltstack(const stack_t* wanted, stack_t* previous) {
  double unused = 0;
  return raw_call_on(NULL, &unused, SYS_sigaltstack, (long)wanted, (long)previous, 0, 0);
}
