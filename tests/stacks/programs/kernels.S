/* Assembly with no unwind tables, in the manners of codecs and big-number libraries. Each function takes a
 * function to call, if it calls any. */
#define FUNCTION(name) .globl name; .type name, @function; .p2align 4; name:
  .text

/* It never moves the stack pointer. */
FUNCTION(frameless)
  mov $3, %eax
1:dec %rax
  jnz 1b
  ret

/* It uses the frame pointer for data, and enters its loop through a table. */
FUNCTION(saves_registers)
  push %rbx
  push %rbp
  push %r12
  xor %ebp, %ebp
  mov $2, %ebx
  lea 2f(%rip), %r12
  jmp *%r12
1:inc %rbp
2:dec %rbx
  jnz 1b
  pop %r12
  pop %rbp
  pop %rbx
  ret

/* It aligns the stack, and keeps the old pointer in the frame. */
FUNCTION(aligns_and_stores)
  push %rbx
  mov %rsp, %rax
  and $-32, %rsp
  sub $96, %rsp
  mov %rax, 64(%rsp)
  xor %eax, %eax
  mov %rdi, %rbx
  call *%rbx
  mov 64(%rsp), %rsp
  pop %rbx
  ret

/* It keeps the old pointer in a scratch register, even across a call of its own helper. */
FUNCTION(aligns_and_keeps)
  mov %rsp, %r8
  and $-64, %rsp
  sub $128, %rsp
  call frameless
  mov %r8, %rsp
  ret

/* It calls a helper with the stack out of alignment, and ends in a tail call. */
FUNCTION(calls_helpers)
  call frameless
  sub $16, %rsp
  call saves_registers
  add $16, %rsp
  jmp frameless

/* Its only way to the return is through instructions that Capstone 4 does not know, or gets wrong. They are
 * never run, since the function is left early through its argument. */
FUNCTION(has_new_instructions)
  push %rbp
  sub $32, %rsp
  mov %rdi, %rbp
  call *%rdi
  vpternlogd $0xc3, 64(%rsp), %zmm1, %zmm2
  vpermb 0x1234(%rdi, %rax, 4), %zmm17, %zmm3{%k1}
  vpshufd $0xc3, %ymm20, %ymm21
  kmovd %eax, %k1
  add $32, %rsp
  pop %rbp
  ret

  .section .note.GNU-stack, "", @progbits
