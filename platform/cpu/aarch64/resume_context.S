// See resume_context.h. A system call keeps only the low 128 bits of each vector, so no more is restored.
#include <sys/syscall.h>

#define LABEL(name) .globl name; .hidden name; name:

        .text
        .balign 4
        .type   gyre_leave_handler, %function
LABEL(gyre_leave_handler)
        ldp     w5, w6, [x1, #8]
        msr     fpsr, x5
        msr     fpcr, x6
        add     x1, x1, #16
        .irp    four, "v0.2d-v3.2d", "v4.2d-v7.2d", "v8.2d-v11.2d", "v12.2d-v15.2d", \
                      "v16.2d-v19.2d", "v20.2d-v23.2d", "v24.2d-v27.2d", "v28.2d-v31.2d"
        ld1     {\four}, [x1], #64
        .endr
        msr     nzcv, x4
        .irp    number, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30
        ldr     x\number, [x0, #\number * 8]
        .endr
        .irp    offset, 0, 16, 32       // copied only now, since it may overwrite the end of the signal's frame
        ldp     x0, x1, [x2, #\offset]
        stp     x0, x1, [x3, #\offset]
        .endr
        mov     sp, x3

LABEL(gyre_restore_mask)
        .cfi_startproc                  // a thread may be cancelled as soon as its mask is restored
        .cfi_signal_frame
        .cfi_return_column 32
        .cfi_def_cfa_offset 48
        .cfi_offset 32, -40
        mov     x0, #2                  // SIG_SETMASK
        mov     x1, sp
        mov     x2, #0
        mov     x3, #8
        mov     x8, #SYS_rt_sigprocmask
        svc     #0
        ldp     x0, x1, [sp, #8]
        ldp     x2, x3, [sp, #24]
        ldr     x8, [sp, #40]
        add     sp, sp, #48
        .cfi_def_cfa_offset 0
        .cfi_register 32, x0
LABEL(gyre_restore_pc)
        ret     x0                      // unlike `br`, this needs no landing pad
        .cfi_endproc
        .size   gyre_leave_handler, . - gyre_leave_handler

        .section .note.GNU-stack, "", %progbits
