/* For programs that want to know about Weft. Nothing needs linking: these functions look for the library at
 * run time, and are harmless without it. */
#ifndef WEFT_H
#define WEFT_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The counts of `weft stat`. Later releases only add fields at the end. */
struct weft_stats {
    uint64_t size; /* how many bytes of this struct the library knew and filled; the rest are zero */
    uint64_t threads, kernel_threads, gomaxprocs, domains;

    uint64_t running, runnable, in_kernel, parked; /* the program's threads, by state */
    uint64_t parked_on_locks, parked_on_io, parked_sleeping;
    uint64_t queued_local, queued_global;

    /* Kernel threads that run threads, are blocked in a system call, are kept for one thread, or idle. */
    uint64_t kernel_working, kernel_blocked, kernel_owned, kernel_spare;

    uint64_t created, exited, switches, steals, preemptions, handoffs, traps; /* totals so far */
    uint64_t delay_samples, delay_ns; /* sampled waits from runnable to running, and their sum */
    uint64_t stacks_in_use, stacks_cached, stack_bytes_reserved;
};

/* What the library exports as `weft_api_1`. Programs call the functions below instead. */
struct weft_api {
    int (*active)(void);
    int (*get_stats)(struct weft_stats *stats, size_t size);
    void (*lock_thread)(void);
    void (*unlock_thread)(void);
};

static __inline__ const struct weft_api *weft_find_api(void) {
    static const struct weft_api *found;
    static int searched;
    if (!__atomic_load_n(&searched, __ATOMIC_ACQUIRE)) {
        /* The null handle is RTLD_DEFAULT, which older glibcs name only with _GNU_SOURCE. */
        const struct weft_api *api = (const struct weft_api *)dlsym(NULL, "weft_api_1");
        if (!api)
            dlerror(); /* the failure is not the program's to find */
        __atomic_store_n(&found, api, __ATOMIC_RELAXED);
        __atomic_store_n(&searched, 1, __ATOMIC_RELEASE);
    }
    return __atomic_load_n(&found, __ATOMIC_RELAXED);
}

/* 1 if Weft is running this process's threads, which it starts to do at the first pthread_create; else 0. */
static __inline__ int weft_active(void) {
    const struct weft_api *api = weft_find_api();
    return api && api->active();
}

/* Fills `stats` and returns 1, or zeroes it and returns 0 if Weft is not active. It visits every thread. */
static __inline__ int weft_get_stats(struct weft_stats *stats) {
    const struct weft_api *api = weft_find_api();
    memset(stats, 0, sizeof *stats);
    return api && api->get_stats(stats, sizeof *stats);
}

/* Gives the calling thread a kernel thread of its own, as it would have natively. Calls nest. */
static __inline__ void weft_lock_thread(void) {
    const struct weft_api *api = weft_find_api();
    if (api)
        api->lock_thread();
}

/* Undoes one weft_lock_thread. With none to undo, it does nothing. */
static __inline__ void weft_unlock_thread(void) {
    const struct weft_api *api = weft_find_api();
    if (api)
        api->unlock_thread();
}

#ifdef __cplusplus
}
#endif

#endif
