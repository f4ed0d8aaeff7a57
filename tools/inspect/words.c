// Descriptions that several inspection commands share.
#include "tools/inspect/words.h"

#include "tools/cli.h"
#include "tools/inspect/names.h"
#include "tools/text.h"

#include <stdlib.h>
#include <sys/param.h>

char *words_status(const struct weft_root *root) {
    bool explained = root->status != WEFT_ACTIVE && *root->why;
    return text_format("%s%s%s", status_names[root->status], explained ? ": " : "",
                       explained ? root->why : "");
}

char *words_call(struct target *target, const struct weft_root *root, int number) {
    char name[WEFT_CALL_NAME_SIZE + 1] = "";
    if (number < 0)
        return text_format("no call"); // asleep in a page fault, for one
    if (number < WEFT_CALLS &&
        target_read(target, root->calls + number * root->call_size, name, WEFT_CALL_NAME_SIZE) && *name)
        return text_safe(name);
    return text_format("syscall %d", number);
}

char *words_reason(struct target *target, const struct weft_root *root, const struct weft_g *g) {
    if (g->state == WEFT_G_IN_KERNEL)
        return words_call(target, root, g->call);
    return text_format("%s", g->state == WEFT_G_PARKED ? reason_names[g->reason] : "");
}

int words_descriptor(const struct weft_g *g) {
    bool has_one = g->state == WEFT_G_PARKED && g->reason >= WEFT_WAIT_READ && g->reason <= WEFT_WAIT_POLL;
    return has_one ? MAX((int)g->awaited, -1) : -1;
}

char *words_awaited(const struct weft_g *g) {
    int reason = g->state == WEFT_G_PARKED ? g->reason : WEFT_WAIT_NONE;
    if (words_descriptor(g) >= 0)
        return text_format("fd %d", words_descriptor(g));
    if (reason == WEFT_WAIT_FUTEX || reason == WEFT_WAIT_CONDVAR)
        return text_format("%#lx", g->awaited);
    if (reason == WEFT_WAIT_THREAD)
        return text_format("%d", (int)g->awaited);
    return text_format("%s", "");
}

int64_t words_waited(const struct snapshot *snapshot, const struct weft_g *g) {
    if (g->state != WEFT_G_PARKED && g->state != WEFT_G_IN_KERNEL)
        return -1;
    return g->since > 0 && g->since < snapshot->now ? snapshot->now - g->since : 0;
}

char *words_duration(int64_t nanoseconds) {
    double seconds = (double)nanoseconds / 1e9;
    if (seconds < 0.01)
        return text_format("%.1f ms", seconds * 1e3);
    if (seconds < 1)
        return text_format("%.0f ms", seconds * 1e3);
    if (seconds < 120)
        return text_format("%.1f s", seconds);
    return seconds < 7200 ? text_format("%.0f min", seconds / 60) : text_format("%.1f h", seconds / 3600);
}

json_t *words_json(const char *text) {
    char *safe = text_safe(text);
    json_t *string = cli_allocated(json_string(safe));
    free(safe);
    return string;
}

char *words_p(uint32_t domain, int id) {
    return text_format("P%u.%d", domain, id);
}
