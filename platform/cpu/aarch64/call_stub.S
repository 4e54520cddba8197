// The code that call_stub.h describes. `gyre record -p` copies the part from gyre_stub_start to gyre_stub_end
// into the target. libgyre.so links the file for gyre_transfer_rest and gyre_leave_handler.
#include <sys/syscall.h>

#include "platform/cpu/call_stub_layout.h"

#define LABEL(name) .globl name; .hidden name; name:
#define LANDING_PAD hint 34             // bti c
// Places in a SavedFrame.
#define AVOIDS_SIGRETURN 48
#define MASK 168
#define SAVED(number) (312 + 8 * (number))
#define VECTORS 592

saved           .req x19                // the SavedFrame
area_size       .req x20
area            .req x21
next_call       .req x22

        .text
        .balign 8
LABEL(gyre_stub_start)
.Lgate: .quad   0                       // the address of the int that gyre_stub_hold_fork watches

LABEL(gyre_stub_hold_fork)
        LANDING_PAD
        ldr     x9, .Lgate
        mov     w10, #2000              // naps of about a millisecond
        mov     x11, #0x100000
1:      ldar    w0, [x9]
        cbz     w0, 2f
        stp     xzr, x11, [sp, #-16]!
        mov     x1, #0
        mov     x2, sp
        mov     x3, #0
        mov     x8, #SYS_ppoll
        svc     #0
        add     sp, sp, #16
        subs    w10, w10, #1
        b.ne    1b
2:      ret

LABEL(gyre_stub_add)
        LANDING_PAD
        add     x0, x0, x1
        ret

LABEL(gyre_stub_return_by_x17)
        mov     x0, x16
        ret     x17

LABEL(gyre_stub_take_signals)
        svc     #0                      // rt_sigprocmask, with the arguments that the tracer has set
        mov     x0, #2                  // SIG_SETMASK
        mov     x1, saved               // the saved mask and registers, on another stack
        svc     #0
        mov     sp, saved
        b       .Lrestore

LABEL(gyre_stub_enter)
        svc     #0                      // mmap, with the arguments that the tracer has set
        tbnz    x0, #63, .Lrestore
        mov     area_size, x1
        mov     area, x0
        add     sp, area, #GYRE_STUB_STACK_SIZE
        ldr     next_call, [sp, #GYRE_STUB_FIRST_CALL]
        cbz     next_call, .Lleave      // the tracer has died

.Lcall: ldp     x9, x16, [next_call]    // a StubCall
        ldr     w9, [x9]
        cbnz    w9, .Lnext
        ldp     x0, x1, [next_call, #16]
        ldp     x2, x3, [next_call, #32]
        ldp     x4, x5, [next_call, #48]
        .irp    register, x0, x1, x2, x3, x4, x5, x16
        ldr     \register, [\register]
        .endr
        cbz     x16, .Lnext
        blr     x16
        ldr     x9, [next_call, #64]
        str     x0, [x9]
LABEL(gyre_stub_next)
.Lnext: ldr     x9, [next_call, #72]!
        cbnz    x9, .Lcall

        dmb     ish                     // the tracer reads the results once it has seen this store
        str     next_call, [sp, #GYRE_STUB_IS_DONE]
LABEL(gyre_stub_wait)
        mov     x1, #0                  // ppoll, unlike nanosleep, keeps the kernel's restart block
        add     x2, sp, #GYRE_STUB_TIMEOUT
        mov     x3, #0
        mov     x8, #SYS_ppoll
        svc     #0
LABEL(gyre_stub_leave)
.Lleave:
        mov     sp, saved
        cmp     saved, area
        b.eq    .Lrestore
        mov     x0, area
        mov     x1, area_size
        mov     x8, #SYS_munmap
        svc     #0

LABEL(gyre_stub_restore)
.Lrestore:
        ldr     x0, [sp, #AVOIDS_SIGRETURN]
        cbnz    x0, 1f
        ldr     x0, [sp]
        str     x0, [sp, #MASK]
        mov     x8, #SYS_rt_sigreturn
        svc     #0
1:      add     x0, sp, #SAVED(0)
        add     x1, sp, #VECTORS
        mov     x2, sp
        ldr     x3, [sp, #SAVED(31)]
        sub     x3, x3, #48
        ldr     x4, [sp, #SAVED(33)]

// See resume_context.h. A system call keeps only the low 128 bits of each vector, so no more is restored.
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
        .cfi_return_column x17          // libgcc aborts on the column of the pc
        .cfi_def_cfa_offset 48
        .cfi_offset x17, -40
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
        .cfi_register x17, x0
LABEL(gyre_restore_pc)
        ret     x0                      // unlike `br`, this needs no landing pad
        .cfi_endproc
        .size   gyre_leave_handler, . - gyre_leave_handler

        .globl  gyre_transfer_rest
        .type   gyre_transfer_rest, %function
gyre_transfer_rest:
LABEL(gyre_stub_transfer_rest)
        .cfi_startproc
        .cfi_signal_frame               // the program is in the middle of a function, and not at a call
        .cfi_return_column x17
        .cfi_def_cfa_offset 48          // a TransferFrame, and what is kept below the stack pointer
        .cfi_offset x17, -40
        .cfi_offset x30, -32
        svc     #0
        ldp     x16, x17, [sp]
        bic     x0, x0, x0, asr #63     // after some bytes, a transfer reports those and not the error
        add     x0, x0, x16
        sub     x1, x1, x16
        add     x2, x2, x16
        ldr     x30, [sp, #16]
        add     sp, sp, #48
        .cfi_def_cfa_offset 0
        .cfi_restore x17
        .cfi_restore x30
        ret     x17
        .cfi_endproc
        .size   gyre_transfer_rest, . - gyre_transfer_rest
        .balign 8
LABEL(gyre_stub_end)

        .section .note.GNU-stack, "", %progbits
