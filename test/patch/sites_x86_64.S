// System call sites of every shape. sites_test_x86_64.c says what each function returns.
#include <sys/syscall.h>

.macro begin name
    .p2align 4
    .globl \name
    .type \name, @function
\name:
.L\name:
    .cfi_startproc
.endm

.macro end
    ret
    .cfi_endproc
.endm

    .data
value:
    .quad 1000
number:
    .long SYS_getpid

    .text
begin site_plain
    mov $SYS_getpid, %eax
    syscall
    mov %rdi, %rax
end

begin site_relative
    push $SYS_getpid
    pop %rax
    add value(%rip), %rdi
    syscall
    mov %rdi, %rax
end

// The displacement counts from the end of the immediate that follows it.
begin site_relative_immediate
    mov number(%rip), %eax
    imul $3, value(%rip), %rdx
    add %rdx, %rdi
    syscall
    mov %rdi, %rax
end

begin site_short_branch
    mov $SYS_getpid, %eax
    test %rdi, %rdi
    js 1f
    syscall
    neg %rdi
1:  mov %rdi, %rax
end

begin site_near_branch
    mov $SYS_getpid, %eax
    test %rdi, %rdi
    {disp32} js 1f
    syscall
    neg %rdi
1:  mov %rdi, %rax
end

// The way back lands after the instruction that is patched on the way in, as in glibc's futex loops.
begin site_loop
    xor %edx, %edx
    mov $SYS_getpid, %esi
1:  mov %esi, %eax
    syscall
    inc %edx
    cmp $-4096, %rax
    ja 2f
    dec %rdi
    jnz 1b
2:  mov %rdx, %rax
end

begin site_jump_in
    mov $SYS_getpid, %eax
    cmp $1, %rdi
    {disp32} je 2f
    jg 3f
    mov $10, %edi
2:  inc %edi
    syscall
    mov %rdi, %rax
    ret
3:  mov $20, %edi
    jmp 2b
    .cfi_endproc

begin site_flags_and_stack
    mov %rdi, -8(%rsp)
    mov %rdi, -128(%rsp)
    cmp $5, %rdi
    mov $SYS_getpid, %eax
    syscall
    mov -8(%rsp), %rax
    adc -128(%rsp), %rax
end

begin site_return_address
    mov $SYS_getpid, %eax
    syscall
1:  lea 1b(%rip), %rax
    sub %rcx, %rax
end

// As in glibc's clone, the unwind entry stops before the call.
begin site_cut_short
    mov $SYS_getpid, %eax
    .cfi_endproc
    syscall
    mov %rdi, %rax
    ret

begin padded
end

// As in glibc's uncancellable read, there is no long instruction, but there is padding before it.
begin site_tiny
    xor %eax, %eax
    mov $SYS_getpid, %al
    syscall
    mov %rdi, %rax
end

// These two have no padding of their own before them. The first takes what follows it, and leaves none
// for the second, whose own padding runs on into the next function.
begin unpadded
    .fill 15, 1, 0x90
end

begin site_tiny_padded_after
    xor %eax, %eax
    mov $SYS_getpid, %al
    syscall
    mov %rdi, %rax
end

begin site_tiny_without_padding
    xor %eax, %eax
    mov $SYS_getpid, %al
    syscall
    .cfi_endproc

begin fallen_into
    mov %rdi, %rax
end

begin load_number
    mov $SYS_getpid, %eax
end

begin site_after_call
    call .Lload_number
    syscall
    mov %rdi, %rax
end

begin site_after_jrcxz
    mov $SYS_getpid, %eax
    mov %rdi, %rcx
    jrcxz 1f
    syscall
1:  mov %rdi, %rax
end

// A jump over the prefix would land in the middle of a patch.
begin site_skipped_lock
    mov $SYS_getpid, %eax
    mov %rdi, -8(%rsp)
    test %rdi, %rdi
    jz 1f
    lock
1:  incq -8(%rsp)
    syscall
    mov -8(%rsp), %rax
end

begin site_undecodable
    mov $SYS_getpid, %eax
    syscall
    mov %rdi, %rax
    ret
    .byte 0x06
end

    .p2align 4
    .globl site_no_unwind_entry
    .type site_no_unwind_entry, @function
site_no_unwind_entry:
    mov $SYS_getpid, %eax
    syscall
    mov %rdi, %rax
    ret

begin site_in_immediate
    mov $0, %edx
    mov $0x050f, %eax
end

begin site_restorer
    mov $SYS_rt_sigreturn, %rax
    syscall
end

begin absolute_address
    mov $SYS_getpid, %eax
#ifdef TEXT_RELOCATION
    movabs $value, %rdx
#endif
    syscall
end

    .section .note.GNU-stack, "", @progbits
