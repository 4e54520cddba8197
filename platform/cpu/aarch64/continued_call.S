// The code that continued_call.h describes. It is only ever copied, and never runs where it is linked.
        .section .rodata
        .balign 8
        .globl  gyre_continued_call, gyre_continued_call_end
        .hidden gyre_continued_call, gyre_continued_call_end
gyre_continued_call:
        svc     #0
        bic     x0, x0, x0, asr #63     // after some bytes, a transfer reports those and not the error
        add     x0, x0, x5
        ldp     x1, x2, [sp, #16]       // a ContinuedCall::Frame
        ldp     x3, x4, [sp, #32]
        ldp     x5, x17, [sp, #48]
        ldp     x16, x30, [sp, #64]
        mov     sp, x16
        ret     x17                     // unlike `br`, this needs no landing pad
        .balign 8
gyre_continued_call_end:

        .section .note.GNU-stack, "", %progbits
