// See repeated_call.h. A RepeatedCall is on top of the stack here.
#include <sys/syscall.h>

#define LABEL(name) .globl name; .hidden name; name:
#define FRAME_SIZE 4688
#define KEEPS_RESULT 1136
#define SAVED(number) (312 + 8 * (number))

        .text
        .balign 4
        .type   gyre_repeat_call, %function
LABEL(gyre_repeat_call)
        .cfi_startproc
        .cfi_signal_frame
        .cfi_return_column x17          // libgcc aborts on the column of the pc
        .cfi_def_cfa_offset FRAME_SIZE
        .cfi_offset x17, SAVED(32) - FRAME_SIZE
        svc     #0
LABEL(gyre_repeat_call_result)
        ldr     x1, [sp, #KEEPS_RESULT]
        cbnz    x1, 1f
        str     x0, [sp, #SAVED(0)]
1:      mov     x8, #SYS_rt_sigreturn
        svc     #0
        .cfi_endproc
        .size   gyre_repeat_call, . - gyre_repeat_call

        .section .note.GNU-stack, "", %progbits
