// The names of the inspection enums, for the weft command and the gdb script.
#pragma once

#include "sched/inspect.h"

static const char *const status_names[] = {[WEFT_NO_THREADS_YET] = "no threads yet",
                                           [WEFT_ACTIVE] = "active",
                                           [WEFT_STOOD_DOWN] = "stood down",
                                           [WEFT_OFF] = "off"};

static const char *const state_names[WEFT_G_STATES] = {[WEFT_G_DEAD] = "",
                                                       [WEFT_G_RUNNABLE] = "runnable",
                                                       [WEFT_G_RUNNING] = "running",
                                                       [WEFT_G_IN_KERNEL] = "in-kernel",
                                                       [WEFT_G_PARKED] = "parked"};

static const char *const role_names[WEFT_M_ROLES] = {
    [WEFT_M_DEAD] = "",        [WEFT_M_WORKING] = "working", [WEFT_M_BLOCKED] = "blocked",
    [WEFT_M_OWNED] = "owned",  [WEFT_M_SPARE] = "spare",     [WEFT_M_MONITOR] = "monitor",
    [WEFT_M_LEADER] = "leader"};

#define NAME_OF(constant, name) name,
static const char *const reason_names[] = {WEFT_WAIT_REASONS(NAME_OF)};
static const char *const cause_names[] = {WEFT_CAUSES(NAME_OF)};
static const char *const counter_names[] = {WEFT_COUNTERS(NAME_OF)};
#undef NAME_OF
