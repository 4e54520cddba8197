// Spins until SIGUSR1 with known values in every register, the red zone, errno and the mask, and checks them.
#include <sys/prctl.h>

#include "tests/hosts/programs/host.h"

volatile sig_atomic_t is_over;

void hold_values(void);
uint64_t flags_after;

#ifdef __aarch64__
// x0 is needed for the loop. SVE's vectors and predicates have room for a length of 64 bytes.
enum { GENERAL = 30, WORDS = GENERAL + (32 + 2) * 8, KEPT_FLAGS = 0xa0000000 };
_Alignas(16) uint64_t before[WORDS], after[WORDS];
uint64_t vector_bytes;  // of SVE's; 0 without it

__asm__(
    ".arch_extension sve\n"
    ".macro all_values move, values\n"
    "  adrp x0, \\values; add x0, x0, :lo12:\\values\n"
    "  .irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n"
    "    \\move x\\n, [x0, 8 * (\\n - 1)]\n"
    "  .endr\n"
    "  adrp x0, vector_bytes; ldr x0, [x0, :lo12:vector_bytes]; cbz x0, 2f\n"
    "  adrp x0, \\values + 240; add x0, x0, :lo12:\\values + 240\n"
    "  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    "    \\move z\\n, [x0]; incb x0\n"
    "  .endr\n"
    "  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; \\move p\\n, [x0, \\n, mul vl]; .endr\n"
    "  b 3f\n"
    "2: adrp x0, \\values + 240; add x0, x0, :lo12:\\values + 240\n"
    "  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    "    \\move q\\n, [x0], 16\n"
    "  .endr\n"
    "3:\n"
    ".endm\n"
    ".macro preserved move\n"
    "  .irp n, 19,20,21,22,23,24,25,26,27,28,29,30; \\move x\\n, [sp, 8 * (\\n - 19)]; .endr\n"
    "  .irp n, 8,9,10,11,12,13,14,15; \\move d\\n, [sp, 8 * (\\n + 4)]; .endr\n"
    ".endm\n"
    ".text\n"
    "hold_values:\n"
    "  .cfi_startproc\n"
    "  sub sp, sp, 160; .cfi_def_cfa_offset 160\n"
    "  preserved str; .cfi_rel_offset x29, 80; .cfi_rel_offset x30, 88\n"
    "  all_values ldr, before\n"
    "  mov x0, 0xa0000000; msr nzcv, x0\n"
    "1: adrp x0, is_over; ldr w0, [x0, :lo12:is_over]; cbz w0, 1b\n"
    "  all_values str, after\n"
    "  mrs x1, nzcv; adrp x0, flags_after; str x1, [x0, :lo12:flags_after]\n"
    "  preserved ldr; add sp, sp, 160; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30\n"
    "  ret\n"
    "  .cfi_endproc\n");

static void look_at_cpu(void) {
  const int length = prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK;
  vector_bytes = length <= 64 ? length : 0;
}

static int is_held(int word) {
  return (word - GENERAL) * 8 < (vector_bytes == 0 ? 32 * 16 : (int)vector_bytes * 34);
}
#else
enum {
  GENERAL = 15,
  RED_ZONE = 16,
  VECTORS = 16 * 4,
  WORDS = GENERAL + RED_ZONE + VECTORS,
  KEPT_FLAGS = 1 << 10
};
uint64_t before[WORDS], after[WORDS];
int has_avx;

__asm__(
    ".macro each_general step\n"
    "  .set at, 0\n"
    "  .irp r, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15\n"
    "    \\step %\\r, mov\n"
    "    .set at, at + 8\n"
    "  .endr\n"
    ".endm\n"
    ".macro each_vector step, kind, move\n"
    "  .set at, 8 * (15 + 16)\n"
    "  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
    "    \\step %\\kind\\n, \\move\n"
    "    .set at, at + 32\n"
    "  .endr\n"
    ".endm\n"
    ".macro load r, move; \\move before + at(%rip), \\r; .endm\n"
    ".macro save r, move; \\move \\r, after + at(%rip); .endm\n"
    ".macro all_vectors step\n"
    "  each_vector \\step, xmm, movups\n"
    "  cmpl $0, has_avx(%rip); je 2f\n"
    "  each_vector \\step, ymm, vmovups\n"
    "2:\n"
    ".endm\n"
    ".text\n"
    "hold_values:\n"
    "  .cfi_startproc\n"
    "  .irp r, rbx, rbp, r12, r13, r14, r15; push %\\r; .cfi_adjust_cfa_offset 8; .cfi_rel_offset \\r, 0; "
    ".endr\n"
    "  lea before + 8 * 15(%rip), %rsi; lea -128(%rsp), %rdi; mov $16, %ecx; rep movsq\n"
    "  all_vectors load\n"
    "  each_general load\n"
    "  std\n"
    "1: cmpl $0, is_over(%rip); je 1b\n"
    "  each_general save\n"
    "  all_vectors save\n"
    "  mov -8(%rsp), %rax; pushfq; pop flags_after(%rip); mov %rax, -8(%rsp); cld\n"
    "  lea -128(%rsp), %rsi; lea after + 8 * 15(%rip), %rdi; mov $16, %ecx; rep movsq\n"
    "  .irp r, r15, r14, r13, r12, rbp, rbx; pop %\\r; .cfi_adjust_cfa_offset -8; .endr\n"
    "  ret\n"
    "  .cfi_endproc\n");

static void look_at_cpu(void) { has_avx = __builtin_cpu_supports("avx"); }

static int is_held(int word) {
  return has_avx || word < GENERAL + RED_ZONE || (word - GENERAL - RED_ZONE) % 4 < 2;
}
#endif

static void end(int signal) { is_over = signal; }

int main(void) {
  look_at_cpu();
  for (int i = 0; i < WORDS; i++) before[i] = is_held(i) ? 0x0101010101010101u * (i + 1) : 0;
  signal(SIGUSR1, end);
  host_mask(SIG_BLOCK, SIGHUP);
  host_mask(SIG_BLOCK, SIGRTMAX);
  MUST(write(STDOUT_FILENO, "ready\n", 6) == 6);
  errno = EXDEV;
  hold_values();
  CHECK(errno == EXDEV, "errno is %d", errno);
  for (int i = 0; i < WORDS; i++) CHECK(after[i] == before[i], "word %d has changed", i);
  CHECK((flags_after & KEPT_FLAGS) == KEPT_FLAGS, "the flags have changed");
  for (int signal = 1; signal <= SIGRTMAX; signal++)
    CHECK(host_is_blocked(signal) == (signal == SIGHUP || signal == SIGRTMAX), "signal %d in the mask",
          signal);
  return 0;
}
