// Judges a result, one level of connections at a time, and puts the judgement into words.
#pragma once

#include "tools/ab/result.h"
#include "tools/measure/statistics.h"

enum verdict { VERDICT_NONE, VERDICT_UNCLEAR, VERDICT_CLIENT, VERDICT_BETTER, VERDICT_WORSE };
extern const char *const verdict_keys[];

struct comparison {
    bool shown; // there is something to show
    struct spread sides[SIDES];
    enum verdict verdict; // on the second side
};

struct comparison verdict_compare(const struct result *result, long connections, enum metric metric);

// Such as "better (0.42×)" or "no clear difference".
struct shown verdict_phrase(const struct comparison *comparison);

// Half the range as a share of the median, such as "±4%"; empty if there is none to speak of.
struct shown verdict_spread(struct spread spread);

// The caller frees the strings below.

// Such as "1,000 connections, 5 rounds".
char *verdict_heading(const struct result *result, long connections);

// The plain answer.
char *verdict_sentence(const struct result *result, long connections);

// Lines about the limits and problems that either side met, or NULL.
char *verdict_remarks(const struct result *result, long connections);
