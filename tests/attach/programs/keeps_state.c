// Spins until SIGUSR1 with known values in every register, the red zone, errno and the mask, and checks them.
#include "tests/hosts/programs/host.h"

volatile sig_atomic_t is_over;

enum { GENERAL = 15, RED_ZONE = 16, VECTORS = 16 * 4, WORDS = GENERAL + RED_ZONE + VECTORS };
uint64_t before[WORDS], after[WORDS], flags_after;
int has_avx;

void hold_values(void);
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

static void end(int signal) { is_over = signal; }

int main(void) {
  enum { DIRECTION_FLAG = 1 << 10 };
  has_avx = __builtin_cpu_supports("avx");
  for (int i = 0; i < WORDS; i++) {
    const int is_upper_half = i >= GENERAL + RED_ZONE && (i - GENERAL - RED_ZONE) % 4 >= 2;
    before[i] = is_upper_half && !has_avx ? 0 : 0x0101010101010101u * (i + 1);
  }
  signal(SIGUSR1, end);
  host_mask(SIG_BLOCK, SIGHUP);
  host_mask(SIG_BLOCK, SIGRTMAX);
  MUST(write(STDOUT_FILENO, "ready\n", 6) == 6);
  errno = EXDEV;
  hold_values();
  CHECK(errno == EXDEV, "errno is %d", errno);
  for (int i = 0; i < WORDS; i++) CHECK(after[i] == before[i], "word %d has changed", i);
  CHECK(flags_after & DIRECTION_FLAG, "the flags have changed");
  for (int signal = 1; signal <= SIGRTMAX; signal++)
    CHECK(host_is_blocked(signal) == (signal == SIGHUP || signal == SIGRTMAX), "signal %d in the mask",
          signal);
  return 0;
}
