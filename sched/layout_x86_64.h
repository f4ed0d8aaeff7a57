// The offsets that assembly uses. context_x86_64.c checks each against its structure.
#pragma once

#define G_R8 0
#define G_R9 8
#define G_R10 16
#define G_R11 24
#define G_R12 32
#define G_R13 40
#define G_R14 48
#define G_R15 56
#define G_RDI 64
#define G_RSI 72
#define G_RBP 80
#define G_RBX 88
#define G_RDX 96
#define G_RAX 104
#define G_RCX 112
#define G_RSP 120
#define G_RIP 128
#define G_FLAGS 136
#define G_ATTENTION 208

#define M_G 8
#define M_IN_RUNTIME 52
#define M_SELF 152
#define M_STACK_TOP 160
#define M_RESUME_PC 168
#define M_INTERRUPTED 176
#define M_CHILD_USED_FUTEX 180
#define M_VISITED 181

#define FLAG_TRAP 0x100
#define FLAG_DIRECTION 0x400
#define FLAG_ALIGNMENT 0x40000
#define FLAG_IDENTIFY 0x200000
