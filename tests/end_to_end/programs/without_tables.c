// Spends CPU time in code that the library's own unwinder has no table for. The argument says where.
#include <gyre/gyre.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

#define FRAME __attribute__((noinline))

// `kernel` never moves the stack pointer. `aligned_kernel` keeps it in a scratch register across a call.
#ifdef __aarch64__
__asm__(
    ".text\n"
    ".globl kernel, aligned_kernel\n"
    ".type kernel, %function\n"
    "kernel: mov x0, #0x100000\n"
    "1: subs x0, x0, #1\n"
    "  b.ne 1b\n"
    "  ret\n"
    ".size kernel, . - kernel\n"
    ".type aligned_kernel, %function\n"
    "aligned_kernel: stp x29, x30, [sp, #-16]!\n"
    "  mov x29, #0\n"
    "  mov x9, sp\n"
    "  and sp, x9, #-64\n"
    "  sub sp, sp, #2048\n"
    "  bl kernel\n"
    "  mov sp, x9\n"
    "  ldp x29, x30, [sp], #16\n"
    "  ret\n"
    ".size aligned_kernel, . - aligned_kernel\n");
#else
__asm__(
    ".text\n"
    ".type kernel, @function\n"
    "kernel: mov $1000000, %eax\n"
    "1: dec %eax\n"
    "  jnz 1b\n"
    "  ret\n"
    ".size kernel, . - kernel\n"
    ".type aligned_kernel, @function\n"
    "aligned_kernel: push %rbp\n"
    "  xor %ebp, %ebp\n"
    "  mov %rsp, %r8\n"
    "  and $-64, %rsp\n"
    "  sub $2048, %rsp\n"
    "  call kernel\n"
    "  mov %r8, %rsp\n"
    "  pop %rbp\n"
    "  ret\n"
    ".size aligned_kernel, . - aligned_kernel\n");
#endif
void kernel(void);
void aligned_kernel(void);

// Boost.Context's own interface, which its C++ classes call.
struct Transfer {
  void* context;
  void* data;
};
void* make_fcontext(void* top, size_t size, void (*entry)(struct Transfer));
struct Transfer jump_fcontext(void* context, void* data);

static volatile int sink;
static void* volatile block;
static _Alignas(4096) char fiber_stack[64 << 10];

FRAME static void compiled_leaf(void) {
  for (int i = 0; i < 100000; i++) sink++;
}

FRAME static void allocating_leaf(void) {
  compiled_leaf();
  free(block = malloc(1000));
  gyre_marker_fields("allocated", NULL, 0, GYRE_WITH_STACK);
  sink++;
}

static void (*leaf)(void) = kernel;

FRAME static void caller(void) {
  gyre_label_push("inner label");
  while (clock() < CLOCKS_PER_SEC * 3 / 10) leaf();
  gyre_label_pop();
}

FRAME static void outer(void) {
  volatile char large[40000];  // most of whose pages are never touched
  large[0] = 1;
  gyre_label_push("outer label");
  caller();
  gyre_label_pop();
  sink += large[0];
}

FRAME static void recurse(int depth) {
  if (depth == 0) {
    outer();
  } else {
    recurse(depth - 1);
  }
  sink++;
}

static void fiber_entry(void) {
  outer();
  exit(0);
}

static void boost_entry(struct Transfer from) {
  outer();
  jump_fcontext(from.context, NULL);
}

int main(int count, char** arguments) {
  const char* where = count > 1 ? arguments[1] : "";
  if (strcmp(where, "aligned") == 0) leaf = aligned_kernel;
  if (strcmp(where, "compiled") == 0) leaf = compiled_leaf;
  if (strcmp(where, "allocating") == 0) leaf = allocating_leaf;
  if (strcmp(where, "deep") == 0) {
    recurse(2500);
  } else if (strcmp(where, "boost") == 0) {
    jump_fcontext(make_fcontext(fiber_stack + sizeof fiber_stack, sizeof fiber_stack, boost_entry), NULL);
  } else if (strcmp(where, "ucontext") == 0) {
    ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = fiber_stack, .ss_size = sizeof fiber_stack};
    makecontext(&fiber, fiber_entry, 0);
    setcontext(&fiber);
  } else {
    outer();
  }
  return sink * 0;
}
