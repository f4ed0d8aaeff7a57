// The figures of `weft stat`, gathered once as JSON and then written in any format.
#pragma once

#include "tools/inspect/snapshot.h"

#include <jansson.h>

// Each figure is a number, or an object of numbers for one that is broken down by some label.
json_t *metrics_gather(struct target *target, const struct snapshot *snapshot);

void metrics_print_text(json_t *metrics);
void metrics_print_prometheus(json_t *metrics);
