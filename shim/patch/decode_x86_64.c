// Finds and classifies x86-64 instructions.
//
// Zydis takes over a thousand instructions to decode one, but compiled code repeats itself. An instruction's
// head (all that precedes its displacement and immediates) decides its length and kind, and no head is the
// start of another, so Zydis is asked once for each head and the answer is remembered.
#include "shim/patch/machine.h"

#include <Zydis/Zydis.h>
#include <elf.h>
#include <emmintrin.h>
#include <string.h>
#include <sys/syscall.h>

const uint16_t machine_elf_type = EM_X86_64;

enum { SYSCALL_FIRST = 0x0f, SYSCALL_SECOND = 0x05 };
enum { OPCODE_ROW_MASK = 0xf0, JCC_SHORT_ROW = 0x70, JCC_NEAR_ROW = 0x80 };
enum { RIP_RELATIVE_MOD = 0, RIP_RELATIVE_RM = 5 }; // in the ModR/M byte

__attribute__((target("sse2"))) static inline __m128i syscalls_among_16(const uint8_t *code) {
    __m128i first = _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)code), _mm_set1_epi8(SYSCALL_FIRST));
    __m128i second =
        _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)(code + 1)), _mm_set1_epi8(SYSCALL_SECOND));
    return _mm_and_si128(first, second);
}

__attribute__((target("sse2"))) const uint8_t *machine_find_syscall(const uint8_t *from, const uint8_t *end) {
    for (; end - from > 64; from += 64) {
        __m128i low = _mm_or_si128(syscalls_among_16(from), syscalls_among_16(from + 16));
        __m128i high = _mm_or_si128(syscalls_among_16(from + 32), syscalls_among_16(from + 48));
        if (_mm_movemask_epi8(_mm_or_si128(low, high)))
            break;
    }
    for (; end - from > 16; from += 16) {
        unsigned found = (unsigned)_mm_movemask_epi8(syscalls_among_16(from));
        if (found)
            return from + __builtin_ctz(found);
    }
    for (; end - from >= SYSCALL_LENGTH; from++)
        if (from[0] == SYSCALL_FIRST && from[1] == SYSCALL_SECOND)
            return from;
    return end;
}

static bool is_conditional_jump(const ZydisDecodedInstruction *decoded) {
    unsigned row = decoded->opcode & OPCODE_ROW_MASK;
    return decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
           ((decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && row == JCC_SHORT_ROW) ||
            (decoded->opcode_map == ZYDIS_OPCODE_MAP_0F && row == JCC_NEAR_ROW));
}

static bool is_rip_relative(const ZydisDecodedInstruction *decoded) {
    return (decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM) && decoded->raw.modrm.mod == RIP_RELATIVE_MOD &&
           decoded->raw.modrm.rm == RIP_RELATIVE_RM && decoded->raw.disp.size;
}

static enum instruction_kind classify(const ZydisDecodedInstruction *decoded) {
    bool direct = decoded->raw.imm[0].is_relative;
    // Intel and AMD disagree on what an operand size prefix does to a jump.
    if (direct && (decoded->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE))
        return INSTRUCTION_PINNED;

    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_SYSCALL:
        return decoded->length == SYSCALL_LENGTH ? INSTRUCTION_SYSCALL : INSTRUCTION_PINNED;
    case ZYDIS_MNEMONIC_JMP:
        return direct ? INSTRUCTION_JUMP : INSTRUCTION_END;
    case ZYDIS_MNEMONIC_RET:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
        return INSTRUCTION_END;
    case ZYDIS_MNEMONIC_CALL:
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_SYSENTER:
        return INSTRUCTION_PINNED;
    case ZYDIS_MNEMONIC_INT3:
        return INSTRUCTION_BREAKPOINT;
    default:
        break;
    }

    if (direct) // loop, jrcxz and xbegin are the others
        return is_conditional_jump(decoded) ? INSTRUCTION_BRANCH : INSTRUCTION_PINNED;
    if (is_rip_relative(decoded))
        return decoded->address_width == 64 ? INSTRUCTION_RELATIVE : INSTRUCTION_PINNED;
    return decoded->mnemonic == ZYDIS_MNEMONIC_NOP ? INSTRUCTION_NOP : INSTRUCTION_PLAIN;
}

static struct instruction ask_zydis(const uint8_t *code, size_t available) {
    static ZydisDecoder decoder;
    static bool ready;
    if (!ready) {
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
        ready = true;
    }
    // 3DNow! puts its opcode last, and neither it nor Knights Corner's encoding runs on a current processor.
    ZydisDecodedInstruction decoded;
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, available, &decoded)) ||
        decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW ||
        decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_MVEX)
        return (struct instruction){0};
    unsigned operand_bits = decoded.raw.disp.size + decoded.raw.imm[0].size + decoded.raw.imm[1].size;
    return (struct instruction){
        .kind = (uint8_t)classify(&decoded),
        .length = decoded.length,
        .operand = (uint8_t)(decoded.length - operand_bits / 8),
    };
}

// A direct-mapped cache. Heads longer than MAX_HEAD are too rare to be worth room.
enum { MAX_HEAD = 6, CACHE_BITS = 12 };

struct known_head {
    uint64_t head : 8 * MAX_HEAD;
    uint64_t head_length : 4; // 0 in an empty entry
    uint64_t length : 4;
    uint64_t kind : 8;
};

static struct known_head cache[1 << CACHE_BITS];

static uint64_t first_bytes(uint64_t bytes, unsigned count) {
    return bytes & ((1ULL << 8 * count) - 1);
}

static struct known_head *cache_entry(uint64_t head, unsigned head_length) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    return &cache[((head << 3 | head_length) * golden_ratio) >> (64 - CACHE_BITS)];
}

struct instruction machine_decode(const uint8_t *code, size_t available) {
    if (available < ZYDIS_MAX_INSTRUCTION_LENGTH)
        return ask_zydis(code, available);

    uint64_t bytes;
    __builtin_memcpy(&bytes, code, sizeof bytes);
#pragma GCC unroll 6
    for (unsigned head_length = 1; head_length <= MAX_HEAD; head_length++) {
        uint64_t head = first_bytes(bytes, head_length);
        struct known_head known = *cache_entry(head, head_length);
        if (known.head == head && known.head_length == head_length)
            return (struct instruction){known.kind, known.length, (uint8_t)head_length};
    }

    struct instruction found = ask_zydis(code, available);
    if (found.length && found.operand <= MAX_HEAD) {
        uint64_t head = first_bytes(bytes, found.operand);
        *cache_entry(head, found.operand) =
            (struct known_head){head, found.operand, found.length, found.kind};
    }
    return found;
}

int64_t machine_target(const uint8_t *code, struct instruction instruction) {
    if (instruction.length - instruction.operand == 1)
        return instruction.length + (int8_t)code[instruction.operand];
    int32_t displacement;
    __builtin_memcpy(&displacement, code + instruction.operand, sizeof displacement);
    return instruction.length + (int64_t)displacement;
}

bool machine_selects_sigreturn(const uint8_t *code, struct instruction instruction) {
    static const uint8_t to_rax[] = {0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0, 0}; // mov $..., %rax
    static const uint8_t to_eax[] = {0xb8, SYS_rt_sigreturn, 0, 0, 0};             // mov $..., %eax
    return (instruction.length == sizeof to_rax && memcmp(code, to_rax, sizeof to_rax) == 0) ||
           (instruction.length == sizeof to_eax && memcmp(code, to_eax, sizeof to_eax) == 0);
}
