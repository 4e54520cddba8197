// Runs generated code that has no unwind information and keeps arbitrary values
// in rbp, both as the innermost frame and as the caller of host_work.
// An unwinder that falls back on rbp faults, loops, or leaves errno changed.
#include "host.h"

typedef void Generated(long micros, void (*work)(long), uintptr_t rbp, long spins);

#ifdef __aarch64__
static const uint32_t code[] = {
    0xa9bf7bfd,  // stp  x29, x30, [sp, #-16]!
    0xaa0203fd,  // mov  x29, x2
    0xf1000463,  // 1: subs x3, x3, #1
    0x54ffffe1,  // b.ne 1b
    0xd63f0020,  // blr  x1
    0xa8c17bfd,  // ldp  x29, x30, [sp], #16
    0xd65f03c0,  // ret
};
enum { AFTER_CALL = 20 };
#else
static const unsigned char code[] = {
    0x55,              // push %rbp
    0x48, 0x89, 0xd5,  // mov  %rdx, %rbp
    0x48, 0xff, 0xc9,  // 1: dec %rcx
    0x75, 0xfb,        // jnz  1b
    0xff, 0xd6,        // call *%rsi
    0x5d,              // pop  %rbp
    0xc3,              // ret
};
enum { AFTER_CALL = 11 };
#endif

int main(void) {
  char* page = host_map_guarded(PAGE);
  memcpy(page, code, sizeof code);
  __builtin___clear_cache(page, page + sizeof code);
  MUST(mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0);

  uintptr_t cycle[2] = {(uintptr_t)cycle, (uintptr_t)page + AFTER_CALL};
  uintptr_t dangling[2] = {(uintptr_t)page + PAGE, 0x1000};
  const uintptr_t values[] = {
      0,                           // end of chain
      8,                           // unmapped
      0x8000000000000000,          // not canonical
      (uintptr_t)page + PAGE,      // mapped but unreadable
      (uintptr_t)page + PAGE - 8,  // readable, but the return address is not
      (uintptr_t)cycle,            // a frame that is its own caller
      (uintptr_t)dangling,         // a frame whose caller is unreadable
      (uintptr_t)cycle + 3,        // misaligned
  };
  for (int i = 0; i < COUNT(values); i++) {
    errno = EDOM;
    ((Generated*)page)(55 * MS, host_work, values[i], 30000000);
    CHECK(errno == EDOM, "errno became %d with rbp %#lx", errno, values[i]);
  }
  return host_ok();
}
