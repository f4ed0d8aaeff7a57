// Formatting and parsing without libc.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Both understand %s and %ld only. `text_format` always ends the string, and returns its length.
size_t text_format(char *buffer, size_t size, const char *format, ...) __attribute__((format(printf, 3, 4)));
void text_print(const char *format, ...) __attribute__((format(printf, 1, 2))); // to stderr

// If `*text` starts with `prefix`, or with a decimal number, steps over it.
bool text_skip(const char **text, const char *prefix);
bool text_number(const char **text, long *value);

_Noreturn void text_die(const char *file, long line, const char *condition);

#ifdef WEFT_ASSERTIONS
#define ASSERT(condition) ((condition) ? (void)0 : text_die(__FILE__, __LINE__, #condition))
#else
#define ASSERT(condition) ((void)sizeof(condition))
#endif
