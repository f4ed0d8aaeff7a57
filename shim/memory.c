// Calls that change the address space: they serve stacks, patch new code, and keep track of shared memory.
#include "shim/memory.h"

#include "sched/stack.h"
#include "shim/blocks.h"
#include "shim/call.h"
#include "shim/mappings.h"
#include "shim/patch/patch.h"
#include "shim/signal.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>

static void disturb(uintptr_t start, size_t size, bool opens) {
    stack_disturb(start, size, opens);
    blocks_disturb(start, size);
}

void memory_stop_caching(void) {
    stack_retire_slabs();
    blocks_retire();
}

// Before the kernel can give the range to someone else.
static void forget(uintptr_t start, size_t size) {
    if (start % PAGE_BYTES || !size || start + size < start)
        return;
    disturb(start, size, false);
    mappings_record(start, size, false);
    patch_forget(start, size);
}

static void patch_new_code(struct thread *t, uintptr_t start) {
    _Alignas(64) char vector_state[16384]; // the decoder uses vector registers
    context_frame_save((uintptr_t)vector_state);
    patch_mapping(start, (size_t)call_arg(t, 1), (int)call_arg(t, 2), (int)call_arg(t, 4), call_arg(t, 5));
    context_frame_restore((uintptr_t)vector_state);
    patch_counts(&weft_root.sites_patched, &weft_root.sites_skipped);
}

// Natively the kernel's limit on threads comes first, and so users have never met this one.
static long explain_if_out_of_mappings(const struct thread *t, long result) {
    enum { MANY_THREADS = 10000 };
    static _Atomic bool explained;
    struct rlimit space = {0}, data = {0};
    if (likely(result != -ENOMEM) || !t->creating || weft_root.g_count < MANY_THREADS)
        return result;
    sys(SYS_prlimit64, 0, RLIMIT_AS, 0, &space);
    sys(SYS_prlimit64, 0, RLIMIT_DATA, 0, &data);
    if ((space.rlim_cur & data.rlim_cur) == RLIM_INFINITY && !atomic_exchange(&explained, true))
        text_print("weft: no mappings left for thread stacks: raise the sysctl vm.max_map_count to two for "
                   "each thread\n");
    return result;
}

static long map_block(struct thread *t, size_t size) {
    long start = (long)block_alloc(size);
    if (!start)
        start = call_direct(t);
    if (!sys_failed(start))
        block_note((uintptr_t)start, size);
    return start;
}

long call_mmap(struct thread *t) {
    size_t size = (size_t)call_arg(t, 1);
    int protection = (int)call_arg(t, 2), flags = (int)call_arg(t, 3);
    bool for_stack = t->creating && !call_arg(t, 0) && flags == (MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK);
    uintptr_t stack = for_stack && protection == PROT_NONE ? stack_alloc(size) : 0;
    if (stack)
        return (long)stack;
    if (!call_arg(t, 0) && protection == (PROT_READ | PROT_WRITE) && flags == (MAP_PRIVATE | MAP_ANONYMOUS) &&
        block_is_wanted(call_leaf_caller(t), size))
        return map_block(t, size);
    bool may_block = !(flags & MAP_ANONYMOUS) || flags & (MAP_POPULATE | MAP_LOCKED);
    long start = may_block ? call_may_block(t) : call_direct(t);
    if (sys_failed(start))
        return explain_if_out_of_mappings(t, start);
    if (flags & MAP_FIXED)
        forget((uintptr_t)start, size);
    if (flags & MAP_SHARED)
        mappings_record((uintptr_t)start, size, true);
    else if (for_stack)
        sys(SYS_madvise, start, size, MADV_NOHUGEPAGE); // implied only from Linux 6.7
    else if (protection & PROT_EXEC && !(flags & MAP_ANONYMOUS) && !t->g.domain->filter)
        patch_new_code(t, (uintptr_t)start);
    return start;
}

long call_munmap(struct thread *t) {
    uintptr_t start = (uintptr_t)call_arg(t, 0);
    size_t size = (size_t)call_arg(t, 1);
    if (block_free(start, size) || stack_free(start, size))
        return 0;
    forget(start, size);
    return call_direct(t);
}

long call_mprotect(struct thread *t) {
    uintptr_t start = (uintptr_t)call_arg(t, 0);
    size_t size = (size_t)call_arg(t, 1);
    int protection = (int)call_arg(t, 2);
    if (t->creating && protection & PROT_WRITE && stack_open(start, size) && !(protection & PROT_EXEC))
        return 0;
    disturb(start, size, protection != PROT_NONE);
    return explain_if_out_of_mappings(t, call_direct(t));
}

long call_madvise(struct thread *t) {
    uintptr_t start = (uintptr_t)call_arg(t, 0);
    int advice = (int)call_arg(t, 2);
    if (advice != MADV_DONTNEED && advice != MADV_FREE) {
        disturb(start, (size_t)call_arg(t, 1), false);
        return call_may_block(t);
    }
    bool exiting = load_relaxed(&t->mask) & SIGNAL_BIT(SIGNAL_CANCEL);
    return exiting && t->stack.slot && stack_can_skip_sweep(t->stack.slot, start) ? 0 : call_direct(t);
}

long call_mremap(struct thread *t) {
    enum { DONT_UNMAP = 4 };
    uintptr_t old = (uintptr_t)call_arg(t, 0);
    bool is_shared = mapping_is_known_shared(old);
    blocks_disturb(old, (size_t)call_arg(t, 1));
    long start = call_direct(t);
    if (sys_failed(start))
        return start;
    blocks_disturb((uintptr_t)start, (size_t)call_arg(t, 2));
    if (is_shared && !(call_arg(t, 3) & DONT_UNMAP))
        mappings_record(old, (size_t)call_arg(t, 1), false);
    mappings_record((uintptr_t)start, (size_t)call_arg(t, 2), is_shared);
    return start;
}

long call_shmat(struct thread *t) {
    struct shmid_ds segment = {0};
    long start = call_direct(t);
    if (!sys_failed(start) && sys(SYS_shmctl, call_arg(t, 0), IPC_STAT, &segment) == 0)
        mappings_record((uintptr_t)start, segment.shm_segsz, true);
    return start;
}

long call_shmdt(struct thread *t) {
    long result = call_direct(t);
    if (result == 0)
        mappings_detach((uintptr_t)call_arg(t, 0));
    return result;
}

// mlock, mbind and the like, which leave a mark on the range.
long call_mark_range(struct thread *t) {
    disturb((uintptr_t)call_arg(t, 0), (size_t)call_arg(t, 1), false);
    return call_may_block(t);
}

// The kernel may use the pages after the call, and even after the program has freed them.
long call_lend_pages(struct thread *t) {
    blocks_retire();
    return call_number(t) == SYS_io_uring_register ? call_ties(t) : call_plain(t);
}

long call_mlockall(struct thread *t) {
    memory_stop_caching();
    return call_may_block(t);
}

// Unused stacks and blocks would count against a limit on memory.
long call_set_limit(struct thread *t) {
    int first = call_number(t) == SYS_prlimit64;
    long args[6];
    uint64_t limit = RLIM_INFINITY;
    call_args(t, args);
    bool ours = !first || thread_find(t, (int)args[0]);
    if (first && ours)
        args[0] = 0;
    if (ours && (args[first] == RLIMIT_AS || args[first] == RLIMIT_DATA) && args[first + 1] &&
        user_get64(&limit, (uintptr_t)args[first + 1]) && limit != RLIM_INFINITY)
        memory_stop_caching();
    lock_acquire(&file_limit_lock);
    long result = sys_args(call_number(t), args);
    lock_release(&file_limit_lock);
    return result;
}

long call_pkey_alloc(struct thread *t) {
    long key = call_direct(t);
    if (key >= 0)
        context_use_keys();
    return key;
}

bool program_tidy(void) {
    bool blocks_left = blocks_trim();
    return stack_trim() || blocks_left;
}

long call_is_shared(struct thread *t) {
    return mapping_is_shared((uintptr_t)call_arg(t, 0));
}
