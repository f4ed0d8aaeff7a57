// Into the runtime and back. An entry from a system call does not touch the program's stack.
#include "sched/layout_x86_64.h"
#include "sched/os/asm_x86_64.h"
#include <sys/syscall.h>

#define RARE_FLAGS (FLAG_TRAP | FLAG_DIRECTION | FLAG_ALIGNMENT | FLAG_IDENTIFY)

.macro each_argument operation, base
    \operation %rdi, G_RDI, \base
    \operation %rsi, G_RSI, \base
    \operation %rdx, G_RDX, \base
    \operation %r10, G_R10, \base
    \operation %r8, G_R8, \base
    \operation %r9, G_R9, \base
.endm
.macro each_callee_saved operation, base
    \operation %rbx, G_RBX, \base
    \operation %rbp, G_RBP, \base
    \operation %r12, G_R12, \base
    \operation %r13, G_R13, \base
    \operation %r14, G_R14, \base
    \operation %r15, G_R15, \base
    \operation %rsp, G_RSP, \base
.endm
.macro save register, offset, base
    mov \register, \offset(\base)
.endm
.macro load register, offset, base
    mov \offset(\base), \register
.endm
.macro load_all base
    each_argument load, \base
    each_callee_saved load, \base
    mov G_R11(\base), %r11
    mov G_RAX(\base), %rax
    mov G_RCX(\base), %rcx
.endm

// Stubs arrive here through %gs:0, as if from `syscall`: the number in rax, the return address in rcx.
FUNCTION(context_entry)
    .cfi_undefined rip
    movb $1, %gs:M_IN_RUNTIME
    mov %gs:M_G, %r11
    mov %rax, G_RAX(%r11)
    mov %rcx, G_RCX(%r11)
    mov %rcx, G_RIP(%r11)
    each_argument save, %r11
    each_callee_saved save, %r11
    mov %gs:M_STACK_TOP, %rsp
    pushfq
    pop %rax
    mov %rax, G_FLAGS(%r11)
    mov %rax, G_R11(%r11)
    test $RARE_FLAGS, %eax
    jnz 3f
1:  mov %r11, %rdi
    push $0 // not a call: it never returns, and the processor's stack of returns is the program's
    jmp program_enter

// Resumes the G in rax. Until the last jump all of its state is still in its record, so the signal handler
// may abandon this sequence anywhere and start over at context_reenter.
LABEL(context_leave_start)
    mov %rax, %rcx
    movb $0, %gs:M_IN_RUNTIME
    mov G_ATTENTION(%rcx), %eax
    or %gs:M_INTERRUPTED, %eax
    jnz context_reenter
    mov G_RIP(%rcx), %rax
    mov %rax, %gs:M_RESUME_PC
    mov G_FLAGS(%rcx), %eax
    test $RARE_FLAGS, %eax
    jnz 2f
    rol $8, %ax // popfq is slow: bit 3 of al is now the overflow flag, and ah has the other five
    shl $4, %al
    add $0x80, %al
    sahf
    load_all %rcx
    jmp *%gs:M_RESUME_PC

2:  mov %ss, %edx // iretq lets a set trap flag take effect in the program, not here
    push %rdx
    push G_RSP(%rcx)
    push %rax
    mov %cs, %edx
    push %rdx
    push G_RIP(%rcx)
    mov %rsp, %rax
    each_argument load, %rcx
    each_callee_saved load, %rcx
    mov %rax, %rsp
    mov G_R11(%rcx), %r11
    mov G_RAX(%rcx), %rax
    mov G_RCX(%rcx), %rcx
    iretq

// Enters the runtime with the current G's registers already in its record.
LABEL(context_reenter)
    movb $1, %gs:M_IN_RUNTIME
LABEL(context_leave_end)
    mov %gs:M_STACK_TOP, %rsp
    call program_attend
    jmp context_leave_start

3:  push $0
    popfq
    jmp 1b
END(context_entry)

// long context_visit(uintptr_t, long, long (*)(uintptr_t, long)). Debuggers unwind through it to the program.
FUNCTION(context_visit)
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register rbp
    movb $1, %gs:M_VISITED
    mov %gs:M_STACK_TOP, %rsp
    call *%rdx
    leave
    .cfi_def_cfa rsp, 8
    .cfi_restore rbp
    movb $0, %gs:M_VISITED
    ret
END(context_visit)

// The entry of a child that shares our memory but is not a G: it goes back to the original `syscall`.
FUNCTION(context_entry_native)
    .cfi_undefined rip
    cmp $SYS_futex, %eax
    jne 1f
    movb $1, %gs:M_CHILD_USED_FUTEX
1:  lea -2(%rcx), %rcx
    jmp *%rcx
END(context_entry_native)

// void context_jump(const struct weft_registers *): starts such a child.
FUNCTION(context_jump)
    .cfi_undefined rip
    mov %rdi, %rcx
    load_all %rcx
    jmp *%rcx
END(context_jump)

// void context_sigreturn(ucontext_t *), and the restorer for the real signal handler. Unwinders and
// debuggers know a signal frame by the restorer's exact bytes.
    .p2align 4
LABEL(context_sigreturn)
    mov %rdi, %rsp
LABEL(context_restorer)
    movq $SYS_rt_sigreturn, %rax
    syscall
    ud2
