// Boilerplate for assembly files.
#pragma once

// clang-format off
#ifdef __ASSEMBLER__
#define LABEL(name) .globl name; .hidden name; name:
#define FUNCTION(name) .text; .p2align 4; .type name, @function; LABEL(name) .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
.section .note.GNU-stack, "", @progbits
#endif
    // clang-format on
