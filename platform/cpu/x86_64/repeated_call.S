// See repeated_call.h. A RepeatedCall is on top of the stack here. No instruction may change the flags.
#define LABEL(name) .globl name; .hidden name; name:
#define FRAME_SIZE 224                  // a RepeatedCall and the red zone

        .text
        .type   gyre_repeat_call, @function
LABEL(gyre_repeat_call)
        .cfi_startproc
        .cfi_def_cfa_offset FRAME_SIZE
        .cfi_offset %rip, 32 - FRAME_SIZE
        syscall
LABEL(gyre_repeat_call_result)
        mov     40(%rsp), %rcx          // the result to keep, plus one
        jrcxz   1f
        lea     -1(%rcx), %rax
1:      mov     (%rsp), %rsi
        mov     8(%rsp), %r10
        mov     16(%rsp), %r8
        mov     24(%rsp), %r9
        mov     32(%rsp), %rcx          // where `syscall` leaves its return address too
        lea     FRAME_SIZE(%rsp), %rsp
        .cfi_def_cfa_offset 0
        .cfi_register %rip, %rcx
        notrack jmp *%rcx               // a shadow stack would refuse a `ret`
        .cfi_endproc
        .size   gyre_repeat_call, . - gyre_repeat_call

        .section .note.GNU-stack, "", @progbits
