/* Assembly with no unwind tables, in the manners of codecs and big-number libraries. Each function takes a
 * function to call, if it calls any. */
#define FUNCTION(name) .globl name; .type name, @function; .p2align 4; name:
  .text

#ifdef __aarch64__

FUNCTION(frameless)
  mov x0, #3
1:subs x0, x0, #1
  b.ne 1b
  ret

FUNCTION(saves_registers)
  stp x19, x29, [sp, #-32]!
  str x20, [sp, #16]
  mov x29, #0
  mov x19, #2
  adr x20, 2f
  br x20
1:add x29, x29, #1
2:subs x19, x19, #1
  b.ne 1b
  ldr x20, [sp, #16]
  ldp x19, x29, [sp], #32
  ret

FUNCTION(aligns_and_stores)
  stp x19, x30, [sp, #-16]!
  mov x1, sp
  and sp, x1, #-32
  sub sp, sp, #96
  str x1, [sp, #64]
  mov x1, #0
  blr x0
  ldr x1, [sp, #64]
  mov sp, x1
  ldp x19, x30, [sp], #16
  ret

/* It keeps its return address in a scratch register too. */
FUNCTION(aligns_and_keeps)
  mov x9, sp
  mov x10, x30
  and sp, x9, #-64
  sub sp, sp, #128
  bl frameless
  mov sp, x9
  mov x30, x10
  ret

FUNCTION(calls_helpers)
  str x30, [sp, #-16]!
  bl frameless
  stp q8, q9, [sp, #-32]!
  bl saves_registers
  ldp q8, q9, [sp], #32
  ldr x30, [sp], #16
  b frameless

  .arch armv8.2-a+sve
FUNCTION(has_new_instructions)
  stp x29, x30, [sp, #-48]!
  mov x29, x0
  blr x0
  ptrue p0.b
  ld1b z30.b, p0/z, [sp]
  add z31.d, z29.d, z30.d
  ldp x29, x30, [sp], #48
  ret

#else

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

#endif

  .section .note.GNU-stack, "", @progbits
