// System calls that C cannot make: the interruptible one, and those that start a child on a new stack.
#include "sched/os/asm_x86_64.h"
#include <sys/syscall.h>

// See sys_call_unless. It returns by a jump to r12, as a `ret` after a system call is mispredicted.
FUNCTION(sys_window)
    .cfi_register rip, r12
    xor %ecx, %ecx // `syscall` sets it, which tells a rewound call from one never made
LABEL(sys_window_start)
    cmpl $0, (%r11)
    jne sys_window_abort
    syscall
LABEL(sys_window_end)
    jmp *%r12
LABEL(sys_window_abort)
    mov $-513, %rax // ERESTARTNOINTR
    jrcxz 1f
    mov $-512, %rax // ERESTARTSYS
1:  jmp *%r12
END(sys_window)

FUNCTION(sys_clone3)
    mov %rdx, %r8
    mov %rcx, %r9
    mov $SYS_clone3, %eax
    jmp 1f
LABEL(sys_clone)
    mov %rcx, %r10
    mov $SYS_clone, %eax
1:  syscall
    test %rax, %rax
    jz 2f
    ret
2:  .cfi_undefined rip
    xor %ebp, %ebp
    mov %r9, %rdi
    call *%r8
    ud2
END(sys_clone3)
