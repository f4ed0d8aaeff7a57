// The memory functions that the compiler calls. libc's use vector registers, which belong to the program.
#include "sched/os/asm_x86_64.h"

FUNCTION(memmove)
    mov %rdi, %rax
    sub %rsi, %rax
    cmp %rdx, %rax
    jae memcpy
1:  movzbl -1(%rsi, %rdx), %eax
    mov %al, -1(%rdi, %rdx)
    dec %rdx
    jnz 1b
    mov %rdi, %rax
    ret
END(memmove)

FUNCTION(memcpy)
    mov %rdi, %rax
    mov %rdx, %rcx
    rep movsb
    ret
END(memcpy)

FUNCTION(memset)
    mov %rdi, %r8
    mov %esi, %eax
    mov %rdx, %rcx
    rep stosb
    mov %r8, %rax
    ret
END(memset)

FUNCTION(memcmp)
    xor %eax, %eax
    xor %ecx, %ecx
1:  cmp %rdx, %rcx
    je 2f
    movzbl (%rdi, %rcx), %eax
    movzbl (%rsi, %rcx), %r8d
    inc %rcx
    sub %r8d, %eax
    jz 1b
2:  ret
END(memcmp)
