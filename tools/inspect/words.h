// Puts the runtime's records into words. The caller frees each `char *` result.
#pragma once

#include "tools/inspect/snapshot.h"

#include <jansson.h>

// Such as "active", or "stood down: CAUSE".
char *words_status(const struct weft_root *root);

// The name of a system call, from the target's own call table.
char *words_call(struct target *target, const struct weft_root *root, int number);

// The wait reason of a parked G, the call of one in the kernel, and otherwise "".
char *words_reason(struct target *target, const struct weft_root *root, const struct weft_g *g);

// The descriptor that a G is parked on, or -1.
int words_descriptor(const struct weft_g *g);

// What a parked G awaits, such as "fd 7", or "".
char *words_awaited(const struct weft_g *g);

// For how many nanoseconds a G has been parked or in the kernel; -1 if it is neither.
int64_t words_waited(const struct snapshot *snapshot, const struct weft_g *g);

char *words_duration(int64_t nanoseconds);

// Such as "P0.3", for the fourth P of domain 0.
char *words_p(uint32_t domain, int id);

// Any bytes as a JSON string, in the form that a terminal would get.
json_t *words_json(const char *text);
