// The code that call_stub.h describes. `gyre record -p` copies the part from gyre_stub_start to gyre_stub_end
// into the target. libgyre.so links the file for gyre_transfer_rest and gyre_leave_handler.
#include <sys/syscall.h>

#include "platform/cpu/call_stub_layout.h"

#define LABEL(name) .globl name; .hidden name; name:
// x87, SSE, AVX, AVX-512 and APX: all that a function of libc's may change.
#define VECTOR_STATE 0x800e7
#define SAVED_REGISTERS rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13

        .text
        .balign 8
LABEL(gyre_stub_start)
        .quad   0                       // the address of the int that gyre_stub_hold_fork watches

LABEL(gyre_stub_hold_fork)
        mov     gyre_stub_start(%rip), %r8
        mov     $2000, %r9d             // naps of a millisecond
1:      cmpl    $0, (%r8)
        je      2f
        push    $1000000
        push    $0
        xor     %edi, %edi
        xor     %esi, %esi
        mov     %rsp, %rdx
        xor     %r10d, %r10d
        mov     $SYS_ppoll, %eax
        syscall
        pop     %rax
        pop     %rax
        dec     %r9d
        jnz     1b
2:      ret

LABEL(gyre_stub_add)
        lea     (%rdi,%rsi), %rax
        ret

LABEL(gyre_stub_take_signals)
        syscall                         // rt_sigprocmask, with the arguments that the tracer has set
        mov     %rbp, %rsi              // the saved mask and registers, on another stack
        mov     $SYS_rt_sigprocmask, %eax
        syscall
        mov     %rbp, %rsp
        jmp     .Lrestore

        .balign 8
LABEL(gyre_stub_enter)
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
LABEL(gyre_stub_next)
.Lnext: add     $72, %rbx
        cmpq    $0, (%rbx)
        jne     .Lcall

        mov     $VECTOR_STATE, %eax
        xor     %edx, %edx
        xrstor64 GYRE_STUB_VECTORS(%rsp)
        incl    GYRE_STUB_IS_DONE(%rsp)
LABEL(gyre_stub_wait)
        xor     %edi, %edi              // ppoll, unlike nanosleep, keeps the kernel's restart block
        xor     %esi, %esi
        lea     GYRE_STUB_TIMEOUT(%rsp), %rdx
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

LABEL(gyre_stub_restore)
.Lrestore:
        .cfi_startproc                  // a thread may be cancelled as soon as its mask is restored
        .cfi_signal_frame
        .cfi_def_cfa_offset 256         // 16 words and the red zone
        .cfi_offset %rip, -136
        .set    .Lslot, -248
        .irp    register, SAVED_REGISTERS
        .cfi_offset %\register, .Lslot
        .set    .Lslot, .Lslot + 8
        .endr
        mov     $2, %edi                // SIG_SETMASK
        mov     %rsp, %rsi
        xor     %edx, %edx
        mov     $8, %r10d
        mov     $SYS_rt_sigprocmask, %eax
        syscall
        pop     %rax                    // the mask
        .cfi_adjust_cfa_offset -8
        .irp    register, SAVED_REGISTERS
        pop     %\register
        .cfi_adjust_cfa_offset -8
        .endr
        popfq
        .cfi_adjust_cfa_offset -8
        ret     $128                    // over the red zone
        .cfi_endproc

        .globl  gyre_transfer_rest
        .type   gyre_transfer_rest, @function
gyre_transfer_rest:
LABEL(gyre_stub_transfer_rest)
        .cfi_startproc
        .cfi_def_cfa_offset 144         // the count so far, the return address and the red zone
        .cfi_offset %rip, -136
        syscall
        test    %rax, %rax
        jns     1f
        xor     %eax, %eax              // after some bytes, a transfer reports those and not the error
1:      pop     %rcx
        .cfi_adjust_cfa_offset -8
        add     %rcx, %rax
        sub     %rcx, %rsi
        add     %rcx, %rdx
        ret     $128
        .cfi_endproc
        .size   gyre_transfer_rest, . - gyre_transfer_rest
        .balign 8
LABEL(gyre_stub_end)

// See resume_context.h.
LABEL(gyre_leave_handler)
        mov     %edx, %eax
        shr     $32, %rdx
        xrstor64 (%rsi)
        mov     %rcx, %r14
        mov     %r8, %r15
        mov     %rdi, %rsi              // copied only now, since it may overwrite the saved vectors
        mov     %r9, %rdi
        mov     $16, %ecx
        rep movsq
        mov     %r9, %rsp
        jmp     .Lrestore

        .section .note.GNU-stack, "", @progbits
