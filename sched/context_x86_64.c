// Saving and restoring floating-point and vector state.
#include "sched/context.h"

#include "sched/layout_x86_64.h"
#include "sched/os/alloc.h"
#include "sched/os/user_x86_64.h"
#include "sched/sched.h"

#include <cpuid.h>
#include <signal.h>

#define CHECK_OFFSET(type, member, offset) _Static_assert(offsetof(type, member) == (offset), #member)
CHECK_OFFSET(struct g, pub.regs.rdi, G_RDI);
CHECK_OFFSET(struct g, pub.regs.rax, G_RAX);
CHECK_OFFSET(struct g, pub.regs.flags, G_FLAGS);
CHECK_OFFSET(struct g, attention, G_ATTENTION);
CHECK_OFFSET(struct m, pub.entry, 0);
CHECK_OFFSET(struct m, pub.g, M_G);
CHECK_OFFSET(struct m, pub.in_runtime, M_IN_RUNTIME);
CHECK_OFFSET(struct m, self, M_SELF);
CHECK_OFFSET(struct m, stack_top, M_STACK_TOP);
CHECK_OFFSET(struct m, resume_pc, M_RESUME_PC);
CHECK_OFFSET(struct m, interrupted, M_INTERRUPTED);
CHECK_OFFSET(struct m, child_used_futex, M_CHILD_USED_FUTEX);
CHECK_OFFSET(struct m, visited, M_VISITED);

enum {
    LEGACY_BYTES = 512,
    HEADER_BYTES = 64,
    SOFTWARE_OFFSET = 464, // of the kernel's description of a signal frame's image
    FEATURES_LEGACY = 3,   // x87 and SSE
    FEATURE_KEYS = 1 << 9,
    FEATURE_TILE_DATA = 1 << 18,
    GET_PERMITTED_FEATURES = 0x1022, // ARCH_GET_XCOMP_PERM, from Linux 5.16
    DEFAULT_KEYS = 0x55555554,
    X87_EXCEPTIONS = 0xff,
};

static struct {
    uint64_t features;     // what the program may use
    uint32_t size;         // of their image
    uint32_t largest_size; // whatever it is permitted later
    uintptr_t libc_start, libc_size;
    bool keys_used;
} cpu;

static const _Alignas(64) union {
    struct _fpstate legacy;
    char image[LEGACY_BYTES + HEADER_BYTES]; // an empty header selects every initial state
} initial = {.legacy = {.cwd = 0x37f, .mxcsr = 0x1f80}};

static bool xsave(uintptr_t image, uint64_t features) {
    __asm__ goto("1: xsave64 (%0)\n" FIXUP
                 :
                 : "r"(image), "a"(features), "d"(features >> 32)
                 : "memory"
                 : fault);
    return true;
fault:
    return false;
}

static bool xrstor(uintptr_t image, uint64_t features) {
    __asm__ goto("1: xrstor64 (%0)\n" FIXUP
                 :
                 : "r"(image), "a"(features), "d"(features >> 32)
                 : "memory"
                 : fault);
    return true;
fault:
    return false;
}

static void set_default_keys(void) {
    __asm__ volatile("wrpkru" : : "a"(DEFAULT_KEYS), "c"(0), "d"(0) : "memory");
}

// Each part goes straight to its place: a wide load of three narrow stores would stall.
static inline void read_controls(struct vector_controls *now) {
    __asm__ volatile("stmxcsr %0; fnstcw %1; fnstsw %2"
                     : "=m"(now->mxcsr), "=m"(now->x87_control), "=m"(now->x87_status));
}

void context_measure(void) {
    uint32_t low = 0, high = 0, size = 0, offset = 0, unused = 0;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    uint64_t features = (uint64_t)high << 32 | low;
    uint64_t permitted = ~(uint64_t)FEATURE_TILE_DATA;
    sys(SYS_arch_prctl, GET_PERMITTED_FEATURES, &permitted);
    __cpuid_count(0xd, 0, unused, cpu.largest_size, size, unused);
    size = cpu.largest_size;
    if (features & ~permitted & FEATURE_TILE_DATA) {
        __cpuid_count(0xd, __builtin_ctz(FEATURE_TILE_DATA), unused, offset, unused, unused);
        size = offset; // tile data comes last
    }
    cpu.size = size;
    cpu.features = features & permitted;
}

void context_use_keys(void) {
    cpu.libc_size = 0;
    cpu.keys_used = true;
}

bool context_uses_keys(void) {
    return cpu.keys_used;
}

void context_init(uintptr_t libc_start, uintptr_t libc_end) {
    cpu.libc_start = libc_start;
    cpu.libc_size = libc_end - libc_start;
    context_measure();
    uint32_t keys = DEFAULT_KEYS;
    if (cpu.features & FEATURE_KEYS)
        __asm__ volatile("rdpkru" : "=a"(keys) : "c"(0) : "edx");
    if (keys != DEFAULT_KEYS)
        context_use_keys();
}

APART void context_reset(void) {
    xrstor((uintptr_t)&initial, cpu.features & ~(uint64_t)FEATURE_KEYS);
    if (cpu.keys_used)
        set_default_keys();
}

static enum vector_extent extent_needed(const struct g *g, bool for_child) {
    if (!g->in_call || cpu.keys_used)
        return VECTOR_ALL;
    if (g->pub.regs.rax - CALL_FIRST_FUNCTION < CALL_MOST_FUNCTIONS) // `call` may still be the last one
        return VECTOR_CONTROLS;
    if (g->pub.regs.rip - cpu.libc_start >= cpu.libc_size)
        return VECTOR_ALL;
    return for_child ? VECTOR_CONTROLS : VECTOR_SSE;
}

#define EACH_XMM(instruction) ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" instruction "\n.endr"

bool context_reserve(struct g *g) {
    if (!g->vector.all)
        g->vector.all = alloc(cpu.largest_size);
    return g->vector.all;
}

bool context_save(struct m *m, const struct g *current, struct g *into) {
    read_controls(&m->controls);
    into->vector.controls.mxcsr = *(volatile uint32_t *)&m->controls.mxcsr;
    into->vector.controls.x87_control = *(volatile uint16_t *)&m->controls.x87_control;
    into->extent =
        m->controls.x87_status & X87_EXCEPTIONS ? VECTOR_ALL : extent_needed(current, into != current);
    if (into->extent == VECTOR_SSE)
        __asm__ volatile(EACH_XMM("movaps %%xmm\\n, 16*\\n(%0)") : : "r"(into->vector.sse) : "memory");
    if (likely(into->extent != VECTOR_ALL))
        return true;
    if (into == current)
        __asm__ volatile("rdfsbase %0" : "=r"(into->pub.tls));
    return context_reserve(into) && xsave((uintptr_t)into->vector.all, cpu.features);
}

void context_vacate(struct m *m, const struct g *g) {
    if (likely(g && g->extent != VECTOR_ALL))
        return;
    read_controls(&m->controls);
    if (g || cpu.keys_used || m->controls.x87_status & X87_EXCEPTIONS) {
        context_reset();
        read_controls(&m->controls);
        m->tls = 0;
    }
}

void context_load_tls(struct m *m, const struct g *g) {
    if (likely(m->tls != g->pub.tls)) {
        m->tls = g->pub.tls;
        cpu_set_tls(m->tls);
    }
}

void context_restore(struct m *m, struct g *g) {
    context_load_tls(m, g);
    if (unlikely(g->extent == VECTOR_ALL)) {
        xrstor((uintptr_t)g->vector.all, cpu.features);
        return;
    }
    if (unlikely(*(volatile uint32_t *)&m->controls.mxcsr != g->vector.controls.mxcsr ||
                 m->controls.x87_control != g->vector.controls.x87_control))
        __asm__ volatile("ldmxcsr %0; fldcw %1"
                         :
                         : "m"(g->vector.controls.mxcsr), "m"(g->vector.controls.x87_control));
    if (g->extent == VECTOR_SSE)
        __asm__ volatile(EACH_XMM("movaps 16*\\n(%0), %%xmm\\n") : : "r"(g->vector.sse) : "memory");
}

void context_discard(struct g *g) {
    alloc_free(g->vector.all, cpu.largest_size);
    g->vector.all = NULL;
}

size_t context_frame_size(void) {
    return cpu.size + FP_XSTATE_MAGIC2_SIZE;
}

bool context_frame_save(uintptr_t frame) {
    struct _fpx_sw_bytes description = {
        .magic1 = FP_XSTATE_MAGIC1,
        .extended_size = (uint32_t)context_frame_size(),
        .xstate_bv = cpu.features,
        .xstate_size = cpu.size,
    };
    uint64_t present = 0;
    // As in the kernel, x87 and SSE are marked present so that a handler's edits to them take effect.
    return user_write(frame + LEGACY_BYTES, initial.image + LEGACY_BYTES, HEADER_BYTES) &&
           xsave(frame, cpu.features) && user_get64(&present, frame + LEGACY_BYTES) &&
           user_put64(frame + LEGACY_BYTES, present | FEATURES_LEGACY) &&
           user_write(frame + SOFTWARE_OFFSET, &description, sizeof description) &&
           user_put32(frame + cpu.size, FP_XSTATE_MAGIC2);
}

bool context_frame_restore(uintptr_t frame) {
    struct _fpx_sw_bytes description = {0};
    if (frame && !user_read(&description, frame + SOFTWARE_OFFSET, sizeof description))
        return false;
    if (description.magic1 == FP_XSTATE_MAGIC1)
        return xrstor(frame, description.xstate_bv & cpu.features);
    context_reset();
    if (frame)
        __asm__ goto("1: fxrstor64 (%0)\n" FIXUP : : "r"(frame) : "memory" : fault);
    return true;
fault:
    return false;
}
