// Spare blocks by size, and a lossy table of those in use. One that the table has lost is simply unmapped.
#include "shim/blocks.h"

#include <string.h>

enum {
    MOST_PAGES = 16,                        // zeroing more can cost as much as mapping afresh
    SHELF = CACHE_LINE / sizeof(uintptr_t), // each P looks first at its own, so that Ps share no line
    FEWEST_SHELVES = 8,
    MOST_SHELVES = 64,
    NOTES = 4096,
};

static struct spares {
    _Alignas(CACHE_LINE) _Atomic uintptr_t starts[MOST_SHELVES * SHELF]; // 0 for none
    _Atomic bool taken;                                                  // since the last trim
} spares[MOST_PAGES + 1];
static unsigned places;                // how many of `starts` are used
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
    unsigned shelves = weft_root.gomaxprocs;
    places = SHELF * (shelves < FEWEST_SHELVES ? FEWEST_SHELVES
                      : shelves < MOST_SHELVES ? shelves
                                               : MOST_SHELVES);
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

// The caller's `i`th choice of place.
static _Atomic uintptr_t *place_in(struct spares *pile, unsigned i) {
    const struct p *p = m_self()->pub.p;
    return &pile->starts[((p ? (unsigned)p->pub.id * SHELF : 0) + i) % places];
}

static uintptr_t take(_Atomic uintptr_t *place) {
    return *place ? atomic_exchange(place, 0) : 0;
}

uintptr_t block_alloc(size_t size) {
    struct spares *pile = &spares[pages_in(size)];
    uintptr_t start = 0;
    if (!load_relaxed(&pile->taken))
        store_relaxed(&pile->taken, true);
    for (unsigned i = 0; !start && i < places; i++)
        start = take(place_in(pile, i));
    return start;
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
    for (unsigned i = 0; i < places; i++) {
        _Atomic uintptr_t *place = place_in(&spares[pages_in(size)], i);
        if (load_relaxed(place) || !atomic_compare_exchange_strong(place, &(uintptr_t){0}, start))
            continue;
        // Either blocks_retire finds the block, or we see that it has been called and take the block back.
        return libc_size || !atomic_compare_exchange_strong(place, &start, 0);
    }
    return false;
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
        bool keeps = atomic_exchange(&pile->taken, false) && !all;
        for (unsigned i = 0; !keeps && i < places; i++) {
            uintptr_t start = take(&pile->starts[i]);
            if (start)
                sys(SYS_munmap, start, pages * PAGE_BYTES);
        }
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
