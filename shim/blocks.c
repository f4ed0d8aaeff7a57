// Spare blocks by size, and a lossy table of those in use. One that the table has lost is simply unmapped.
#include "shim/blocks.h"

#include <string.h>

enum {
    MOST_PAGES = 16,  // zeroing more can cost as much as mapping afresh
    MOST_SPARES = 64, // of each size: one for each core of a large machine
    NOTES = 4096,
};

struct lock blocks_lock;
static struct spares {
    uintptr_t starts[MOST_SPARES];
    unsigned length;
    bool taken; // since the last trim
} spares[MOST_PAGES + 1];
static _Atomic uintptr_t notes[NOTES]; // a block's start plus its number of pages
static uintptr_t libc;
static _Atomic size_t libc_size; // 0 once retired
static _Atomic bool used;

static size_t pages_in(size_t size) {
    return page_round_up(size) / PAGE_BYTES;
}

static _Atomic uintptr_t *note_for(uintptr_t start) {
    return &notes[start / PAGE_BYTES % NOTES];
}

static bool is_small(size_t size) {
    return size - 1 < (size_t)MOST_PAGES * PAGE_BYTES;
}

void blocks_start(uintptr_t libc_start, uintptr_t libc_end) {
    libc = libc_start;
    libc_size = libc_end - libc_start;
}

bool block_is_wanted(uintptr_t caller, size_t size) {
    return caller - libc < load_relaxed(&libc_size) && is_small(size);
}

void block_note(uintptr_t start, size_t size) {
    if (!load_relaxed(&used))
        used = true;
    store_relaxed(note_for(start), start + pages_in(size));
}

static uintptr_t take(struct spares *pile, bool for_use) {
    lock_acquire(&blocks_lock);
    uintptr_t start = pile->length ? pile->starts[--pile->length] : 0;
    pile->taken |= for_use;
    lock_release(&blocks_lock);
    return start;
}

uintptr_t block_alloc(size_t size) {
    return take(&spares[pages_in(size)], true);
}

// A page that was never written must not be, or it would take memory.
static void zero_page(uint64_t *page) {
    enum { WORDS = PAGE_BYTES / sizeof *page, GROUP = 8 };
    for (size_t at = 0; at < WORDS; at += GROUP) {
        uint64_t any = 0;
#pragma GCC unroll 8
        for (size_t i = 0; i < GROUP; i++)
            any |= page[at + i];
        if (any) {
            memset(page, 0, PAGE_BYTES);
            return;
        }
    }
}

bool block_free(uintptr_t start, size_t size) {
    if (start % PAGE_BYTES || !is_small(size) || !load_relaxed(&libc_size) ||
        load_relaxed(note_for(start)) != start + pages_in(size))
        return false;
    store_relaxed(note_for(start), 0);
    for (size_t page = 0; page < pages_in(size); page++)
        zero_page((uint64_t *)(start + page * PAGE_BYTES));
    struct spares *pile = &spares[pages_in(size)];
    lock_acquire(&blocks_lock);
    bool kept = pile->length < MOST_SPARES && load_relaxed(&libc_size);
    if (kept)
        pile->starts[pile->length++] = start;
    lock_release(&blocks_lock);
    return kept;
}

void blocks_disturb(uintptr_t start, size_t size) {
    if (!load_relaxed(&used))
        return;
    uintptr_t first = start - (uintptr_t)MOST_PAGES * PAGE_BYTES;
    for (size_t i = 0; i < NOTES && i <= MOST_PAGES + size / PAGE_BYTES; i++) {
        _Atomic uintptr_t *place = note_for(first + i * PAGE_BYTES);
        uintptr_t note = load_relaxed(place), pages = note % PAGE_BYTES, block = note - pages;
        if (block < start ? start - block < pages * PAGE_BYTES : block - start < size)
            store_relaxed(place, 0);
    }
}

static bool release_spares(bool all) {
    bool any_left = false;
    for (size_t pages = 1; pages <= MOST_PAGES; pages++) {
        struct spares *pile = &spares[pages];
        lock_acquire(&blocks_lock);
        bool keeps = pile->taken && !all;
        pile->taken = false;
        lock_release(&blocks_lock);
        for (uintptr_t start; !keeps && (start = take(pile, false));)
            sys(SYS_munmap, start, pages * PAGE_BYTES);
        any_left |= keeps;
    }
    return any_left;
}

bool blocks_trim(void) {
    return load_relaxed(&used) && release_spares(false);
}

void blocks_retire(void) {
    if (load_relaxed(&libc_size) && atomic_exchange(&libc_size, 0))
        release_spares(true);
}
