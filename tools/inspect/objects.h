// The executable and libraries of a target: their unwind tables, symbols and source lines.
#pragma once

#include "tools/inspect/target.h"

// A function that is active at some pc. There are several where calls were inlined, innermost first.
struct frame {
    char *function;            // its name, or else "OBJECT+0xOFFSET" or the bare address
    const char *object, *file; // NULL if unknown
    int line;
};

struct place {
    uint64_t pc;
    struct frame *frames;
    size_t frame_count;
};

struct objects;

struct objects *objects_new(struct target *target);
void objects_free(struct objects *objects);

// The address of .eh_frame_hdr in the object that holds `pc`, or 0.
uint64_t objects_unwind_header(struct objects *objects, uint64_t pc);

// The result lasts as long as `objects`.
const struct place *objects_locate(struct objects *objects, uint64_t pc);

// "OBJECT+0xOFFSET" or the bare address, for the caller to free. Opens no file.
char *objects_describe(const struct target *target, uint64_t address);
