// See call_stub.h. This is data here, and runs in another process.
#include <sys/syscall.h>

#include "platform/x86_64/call_stub_layout.h"

#define LABEL(name) .globl name; .hidden name; name:
// x87, SSE, AVX, AVX-512 and APX: all that a function of libc's may change.
#define VECTOR_STATE 0x800e7

        .section .rodata
        .balign 8
LABEL(gyre_stub_start)
        syscall                         // mmap, with the arguments that the tracer has set
        mov     %rsp, %rbp              // the saved registers
        mov     %rsi, %r12              // the area's size
        mov     %rax, %r13              // its address
        test    %rax, %rax
        js      .Lrestore
        lea     GYRE_STUB_STACK_SIZE(%rax), %rsp
        mov     GYRE_STUB_FIRST_CALL(%rsp), %rbx
        test    %rbx, %rbx
        jz      .Lleave                 // the tracer has died
        mov     $VECTOR_STATE, %eax
        xor     %edx, %edx
        xsave64 GYRE_STUB_VECTORS(%rsp)
        cld

.Lcall: mov     (%rbx), %rax            // a StubCall
        cmpl    $0, (%rax)
        jne     .Lnext
        mov     $7, %ecx
1:      mov     (%rbx,%rcx,8), %rax
        push    (%rax)
        loop    1b
        pop     %r11
        pop     %rdi
        pop     %rsi
        pop     %rdx
        pop     %rcx
        pop     %r8
        pop     %r9
        test    %r11, %r11
        jz      .Lnext
        xor     %eax, %eax
        call    *%r11
        mov     64(%rbx), %rcx
        mov     %rax, (%rcx)
.Lnext: add     $72, %rbx
        cmpq    $0, (%rbx)
        jne     .Lcall

        mov     $VECTOR_STATE, %eax
        xor     %edx, %edx
        xrstor64 GYRE_STUB_VECTORS(%rsp)
        incl    GYRE_STUB_IS_DONE(%rsp)
LABEL(gyre_stub_wait)
        xor     %edi, %edi              // of the ways to sleep, this one keeps the kernel's restart block
        xor     %esi, %esi
        lea     GYRE_STUB_PATIENCE(%rsp), %rdx
        xor     %r10d, %r10d
        mov     $SYS_ppoll, %eax
        syscall
LABEL(gyre_stub_leave)
.Lleave:
        mov     %rbp, %rsp
        mov     %r13, %rdi
        mov     %r12, %rsi
        mov     $SYS_munmap, %eax
        syscall

.Lrestore:
        mov     $2, %edi                // SIG_SETMASK
        mov     %rsp, %rsi
        xor     %edx, %edx
        mov     $8, %r10d
        mov     $SYS_rt_sigprocmask, %eax
        syscall
        pop     %rax                    // the mask
        .irp    register, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13
        pop     %\register
        .endr
        popfq
        ret     $128                    // over the red zone

LABEL(gyre_stub_transfer_rest)
        syscall
        test    %rax, %rax
        jns     1f
        xor     %eax, %eax              // after some bytes, a transfer reports those and not the error
1:      pop     %rcx
        add     %rcx, %rax
        sub     %rcx, %rsi
        add     %rcx, %rdx
        ret     $128
        .balign 8
LABEL(gyre_stub_end)

        .section .note.GNU-stack, "", @progbits
