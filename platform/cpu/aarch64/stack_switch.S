// See stack_switch.h.
#include <sys/syscall.h>

        .text
        .balign 4
        .globl  gyre_call_on_stack
        .hidden gyre_call_on_stack
        .type   gyre_call_on_stack, %function
gyre_call_on_stack:
        .cfi_startproc
        stp     x29, x30, [sp, #-16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x29, -16
        .cfi_offset x30, -8
        mov     x29, sp
        .cfi_def_cfa_register x29
        mov     sp, x2
        blr     x1
        mov     sp, x29
        ldp     x29, x30, [sp], #16
        .cfi_def_cfa sp, 0
        .cfi_restore x29
        .cfi_restore x30
        ret
        .cfi_endproc
        .size   gyre_call_on_stack, . - gyre_call_on_stack

        .globl  gyre_enter_signal_handler
        .hidden gyre_enter_signal_handler
        .type   gyre_enter_signal_handler, %function
gyre_enter_signal_handler:
        .cfi_startproc
        mov     x29, x3                 // the frame ends with a frame record, and begins with the siginfo
        adr     x30, gyre_return_from_signal
        mov     sp, x1
        mov     x16, x4                 // a guarded function may be entered by this register
        cbz     x5, 1f
        mov     x19, x0                 // every register is free: sigreturn restores them all
        mov     x20, x2
        mov     x0, #2                  // SIG_SETMASK
        mov     x1, x5
        mov     x2, #0
        mov     x3, #8
        mov     x8, #SYS_rt_sigprocmask
        svc     #0
        mov     x0, x19
        mov     x1, sp
        mov     x2, x20
1:      br      x16
        .cfi_endproc
        .size   gyre_enter_signal_handler, . - gyre_enter_signal_handler

// Unwinders know these two instructions by sight, if no table covers them or the one before.
        nop
        .type   gyre_return_from_signal, %function
gyre_return_from_signal:
        mov     x8, #SYS_rt_sigreturn
        svc     #0
        .size   gyre_return_from_signal, . - gyre_return_from_signal

        .section .note.GNU-stack, "", %progbits
