// Searches text, and follows paths through JSON.
#include "test/command/output.h"

#include <regex.h>

int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

bool matches(const char *text, const char *pattern) {
    regex_t regex;
    OK(regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB));
    bool found = regexec(&regex, text, 0, NULL, 0) == 0;
    regfree(&regex);
    return found;
}

void expect_part(const char *file, int line, const char *text, const char *part, bool present) {
    if ((strstr(text, part) != NULL) != present)
        test_fail(file, line, "expected %s\"%s\" in: %.1500s", present ? "" : "no ", part, text);
}

void expect_match(const char *file, int line, const char *text, const char *pattern) {
    if (!matches(text, pattern))
        test_fail(file, line, "expected /%s/ in: %.1800s", pattern, text);
}

json_t *parse(const char *text) {
    json_error_t error;
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    if (!root)
        FAIL("%s in: %.500s", error.text, text);
    return root;
}

json_t *parse_file(const char *path) {
    json_error_t error;
    json_t *root = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
    if (!root)
        FAIL("%s:%d: %s", path, error.line, error.text);
    return root;
}

static json_t *follow(json_t *root, const char *path) {
    for (const char *step = path; root && *step; step += *step == '.') {
        size_t length = strcspn(step, ".");
        root = json_is_array(root) ? json_array_get(root, strtoul(step, NULL, 10))
                                   : json_object_getn(root, step, length);
        step += length;
    }
    return root;
}

json_t *at(json_t *root, const char *path) {
    json_t *value = follow(root, path);
    if (!value)
        FAIL("the JSON has no %s", path);
    return value;
}

double number_at(json_t *root, const char *path) {
    json_t *value = at(root, path);
    if (!json_is_number(value))
        FAIL("%s is not a number", path);
    return json_number_value(value);
}

const char *string_at(json_t *root, const char *path) {
    const char *text = json_string_value(at(root, path));
    if (!text)
        FAIL("%s is not a string", path);
    return text;
}

long figure(json_t *root, const char *path) {
    return json_integer_value(follow(root, path));
}

const char *text_at(json_t *root, const char *path) {
    const char *text = json_string_value(follow(root, path));
    return text ? text : "";
}
