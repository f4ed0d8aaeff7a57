// The table of settings and their parsers.
#include "sched/settings.h"

#include "sched/inspect.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct text {
    const char *start, *end;
};

static struct text trim(struct text text) {
    while (text.start < text.end && isspace((unsigned char)text.start[0]))
        text.start++;
    while (text.start < text.end && isspace((unsigned char)text.end[-1]))
        text.end--;
    return text;
}

static struct text whole(const char *string) {
    return trim((struct text){string, strchr(string, '\0')});
}

static size_t length(struct text text) {
    return (size_t)(text.end - text.start);
}

// Takes everything up to the next separator off the front of `rest`.
static struct text take(struct text *rest, char separator) {
    const char *stop = memchr(rest->start, separator, length(*rest));
    struct text field = {rest->start, stop ? stop : rest->end};
    rest->start = stop ? stop + 1 : rest->end;
    return trim(field);
}

static bool is_word(struct text text, const char *word) {
    return length(text) == strlen(word) && strncasecmp(text.start, word, length(text)) == 0;
}

static bool parse_number(struct text text, long min, long max, long *out) {
    char *stop = NULL;
    long value = strtol(text.start, &stop, 10);
    if (length(text) == 0 || stop != text.end || value < min || value > max)
        return false;
    *out = value;
    return true;
}

static bool parse_switch(struct text text, bool *out) {
    static const char *const words[] = {"0", "1", "off", "on", "no", "yes", "false", "true"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (is_word(text, words[i])) {
            *out = i % 2;
            return true;
        }
    }
    return false;
}

static bool parse_weft(struct text text, struct settings *out) {
    bool on = true;
    bool good = parse_switch(text, &on);
    out->off = !on;
    return good;
}

static bool parse_require(struct text text, struct settings *out) {
    return parse_switch(text, &out->require);
}

static bool parse_only(struct text text, struct settings *out) {
    if (text.start[strspn(text.start, ", \t\r\n")] == '\0')
        return false;
    out->only = text.start;
    return true;
}

static bool parse_procs(struct text text, struct settings *out) {
    return parse_number(text, 1, WEFT_MAX_PROCS, &out->procs);
}

static bool parse_max_threads(struct text text, struct settings *out) {
    return parse_number(text, 1, 4194304, &out->max_threads);
}

static bool parse_debug(struct text text, struct settings *out) {
    struct settings parsed = *out;
    while (length(text) > 0) {
        struct text value = take(&text, ',');
        struct text key = take(&value, '=');
        value = trim(value);
        if (!(is_word(key, "schedtrace") && parse_number(value, 0, 86400000, &parsed.schedtrace)) &&
            !(is_word(key, "scheddetail") && parse_number(value, 0, 1, &parsed.scheddetail)) &&
            !(is_word(key, "chaos") && parse_number(value, 0, 4294967295, &parsed.chaos)))
            return false;
    }
    *out = parsed;
    return true;
}

static const struct {
    const char *name;
    bool (*parse)(struct text, struct settings *);
    const char *accepted;
} table[] = {
    {"WEFT", parse_weft, "on or off"},
    {"WEFT_REQUIRE", parse_require, "0 or 1"},
    {"WEFT_ONLY", parse_only, "executable names separated by commas"},
    {"GOMAXPROCS", parse_procs, "a whole number from 1 to 1024"},
    {"WEFT_MAXTHREADS", parse_max_threads, "a whole number from 1 to 4194304"},
    {"WEFT_DEBUG", parse_debug, "any of schedtrace=MS, scheddetail=1 and chaos=SEED, separated by commas"},
};

bool settings_load(struct settings *out, void (*complain)(const char *name, const char *accepted)) {
    bool good = true;
    *out = (struct settings){0};
    for (size_t i = 0; i < sizeof table / sizeof *table; i++) {
        const char *value = secure_getenv(table[i].name);
        if (!value || length(whole(value)) == 0 || table[i].parse(whole(value), out))
            continue;
        complain(table[i].name, table[i].accepted);
        good = false;
    }
    return good;
}

static struct text last_component(struct text path) {
    const char *slash = memrchr(path.start, '/', length(path));
    return (struct text){slash ? slash + 1 : path.start, path.end};
}

bool settings_select(const struct settings *settings, const char *path) {
    if (!settings->only)
        return true;
    struct text name = last_component(whole(path));
    for (struct text rest = whole(settings->only); length(rest) > 0;) {
        struct text wanted = last_component(take(&rest, ','));
        if (length(wanted) == length(name) && memcmp(wanted.start, name.start, length(name)) == 0)
            return true;
    }
    return false;
}
