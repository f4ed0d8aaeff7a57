// The result in memory.
#include "tools/ab/result.h"

#include "tools/cli.h"

#include <stdlib.h>
#include <string.h>

void result_add(struct result *result, const struct pair *pair) {
    result->pairs = cli_allocated(reallocarray(result->pairs, result->count + 1, sizeof *pair));
    result->pairs[result->count++] = *pair;
}

int result_levels(const struct result *result, long levels[MAX_LEVELS]) {
    int count = 0;
    for (size_t i = 0; i < result->count; i++) {
        long connections = result->pairs[i].connections;
        int place = 0;
        while (place < count && levels[place] < connections)
            place++;
        if (place < count && levels[place] == connections)
            continue;
        if (count == MAX_LEVELS)
            return -1;
        memmove(&levels[place + 1], &levels[place], (size_t)(count++ - place) * sizeof *levels);
        levels[place] = connections;
    }
    return count;
}

int result_rounds(const struct result *result, long connections) {
    int rounds = 0;
    for (size_t i = 0; i < result->count; i++)
        rounds += result->pairs[i].connections == connections;
    return rounds;
}

const char *result_side_name(const struct result *result, enum side side) {
    return side == NATIVE ? "native" : result->control ? "native again" : "Weft";
}

void result_free_pair(struct pair *pair) {
    for (int side = 0; side < SIDES; side++) {
        free(pair->runs[side].limit);
        free(pair->runs[side].problem);
    }
}

void result_free(struct result *result) {
    for (size_t i = 0; i < result->count; i++)
        result_free_pair(&result->pairs[i]);
    void *owned[] = {result->pairs, result->command, result->load,   result->machine,
                     result->date,  result->note,    result->stopped};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++)
        free(owned[i]);
}
