// See stack_switch.h.
#include <sys/syscall.h>

        .text
        .globl  gyre_call_on_stack
        .hidden gyre_call_on_stack
        .type   gyre_call_on_stack, @function
gyre_call_on_stack:
        .cfi_startproc
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        .cfi_def_cfa_register %rbp
        mov     %rdx, %rsp
        call    *%rsi
        leave
        .cfi_def_cfa %rsp, 8
        ret
        .cfi_endproc
        .size   gyre_call_on_stack, . - gyre_call_on_stack

        .globl  gyre_enter_signal_handler
        .hidden gyre_enter_signal_handler
        .type   gyre_enter_signal_handler, @function
gyre_enter_signal_handler:
        .cfi_startproc
        mov     %rcx, %rsp              // the frame begins with the handler's return address
        test    %r9, %r9
        jz      1f
        mov     %rdi, %r12              // every register is free: sigreturn restores them all
        mov     %rsi, %r13
        mov     %rdx, %r14
        mov     $2, %edi                // SIG_SETMASK
        mov     %r9, %rsi
        xor     %edx, %edx
        mov     $8, %r10d
        mov     $SYS_rt_sigprocmask, %eax
        syscall
        mov     %r12, %rdi
        mov     %r13, %rsi
        mov     %r14, %rdx
1:      xor     %eax, %eax
        jmp     *%r8
        .cfi_endproc
        .size   gyre_enter_signal_handler, . - gyre_enter_signal_handler

        .section .note.GNU-stack, "", @progbits
