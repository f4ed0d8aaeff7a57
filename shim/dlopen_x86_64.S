// The wrappers of dlopen and dlmopen. These search relative to their caller, so each must end in a jump.
#include "sched/os/asm_x86_64.h"

.macro wrap name
    .text
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    .irp register, rdi, rsi, rdx
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
    call direct_before_\name
    .irp register, rdx, rsi, rdi
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
    jmp *%rax
    .cfi_endproc
    .size \name, . - \name
.endm

wrap dlopen
wrap dlmopen
