// The code that continued_call.h describes. It is only ever copied, and never runs where it is linked.
        .section .rodata
        .balign 8
        .globl  gyre_continued_call, gyre_continued_call_end
        .hidden gyre_continued_call, gyre_continued_call_end
gyre_continued_call:
        syscall
        test    %rax, %rax
        jns     1f
        xor     %eax, %eax              // after some bytes, a transfer reports those and not the error
1:      add     %r9, %rax
        pop     %rdi                    // the rest of a ContinuedCall::Frame
        pop     %rsi
        pop     %rdx
        pop     %r10
        pop     %r8
        pop     %r9
        pop     %rcx
        pop     %rsp
        jmp     *%rcx                   // a system call leaves its return address in rcx too
        .balign 8
gyre_continued_call_end:

        .section .note.GNU-stack, "", @progbits
