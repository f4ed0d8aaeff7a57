// The stubs that are in use, and the objects that they belong to. Callers serialise the calls that change it.
#pragma once

#include "shim/patch/stubs.h"

struct extent {
    uintptr_t start, end;
};

// How many more segments can be added.
size_t registry_room(void);

// Takes over a plan's stubs, to be freed when all of `object` is gone.
void registry_add(const struct stubs *stubs, const struct plan *plan, struct extent object);

// Frees the stubs of every object within `range`.
void registry_remove(struct extent range);

// These two take no lock.
bool registry_has_object_within(struct extent range);
uintptr_t registry_original_pc(uintptr_t pc);
