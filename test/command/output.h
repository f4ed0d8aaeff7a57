// Examines what a command wrote, as text or as JSON.
#pragma once

#include "test/support/support.h"

#include <jansson.h>

int occurrences(const char *text, const char *part);
// The pattern is an extended regular expression, in which ^ and $ match at each line.
bool matches(const char *text, const char *pattern);

void expect_part(const char *file, int line, const char *text, const char *part, bool present);
#define EXPECT_IN(text, part) expect_part(__FILE__, __LINE__, text, part, true)
#define EXPECT_NOT_IN(text, part) expect_part(__FILE__, __LINE__, text, part, false)

void expect_match(const char *file, int line, const char *text, const char *pattern);
#define EXPECT_MATCH(text, pattern) expect_match(__FILE__, __LINE__, text, pattern)

json_t *parse(const char *text);
json_t *parse_file(const char *path);

// These follow a path such as "rounds.0.weft.held", which must exist.
json_t *at(json_t *root, const char *path);
double number_at(json_t *root, const char *path);
const char *string_at(json_t *root, const char *path);

// These give 0 or "" where the path leads to no integer or no string.
long figure(json_t *root, const char *path);
const char *text_at(json_t *root, const char *path);
