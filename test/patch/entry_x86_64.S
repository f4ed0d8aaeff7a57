// A stand-in for the runtime's entry: counts the call and makes it. Like the real one, it keeps the flags
// and leaves the stack alone. The return address waits in an MMX register, which a new thread inherits.
#include <sys/syscall.h>

#define PR_SET_SYSCALL_USER_DISPATCH 59

    .text
    .globl harness_entry, harness_arm, harness_restorer, harness_entry_end
harness_entry:
    movq %rcx, %mm7
    mov harness_entries(%rip), %r11
    lea 1(%r11), %r11
    mov %r11, harness_entries(%rip)
    lea -SYS_clone(%rax), %ecx
    jrcxz .Lclone
    lea -SYS_clone3(%rax), %ecx
    jrcxz .Lclone
    syscall
.Lreturn:
    movq %mm7, %rcx
    emms
    jmp *%rcx

// Dispatch is not inherited. A child that has a stack of its own arms it before its first instruction.
.Lclone:
    syscall
    test %rax, %rax
    jnz .Lreturn
    test %rsi, %rsi
    jz .Lreturn
    call harness_arm
    jmp .Lreturn

// Changes only rax, rcx, r11 and the flags.
harness_arm:
    push %rdi
    push %rsi
    push %rdx
    push %r10
    push %r8
    mov $SYS_prctl, %eax
    mov $PR_SET_SYSCALL_USER_DISPATCH, %edi
    mov $1, %esi
    lea harness_entry(%rip), %rdx
    mov $(harness_entry_end - harness_entry), %r10d
    lea harness_selector(%rip), %r8
    syscall
    pop %r8
    pop %r10
    pop %rdx
    pop %rsi
    pop %rdi
    ret

harness_restorer:
    mov $SYS_rt_sigreturn, %eax
    syscall
    hlt
harness_entry_end:

    .section .note.GNU-stack, "", @progbits
