// Building strings, and showing text that came from elsewhere. The caller frees each `char *` result.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *text_vformat(const char *format, va_list arguments)
    __attribute__((format(printf, 1, 0), returns_nonnull));

// Extends `*text`, which may start as NULL.
void text_append(char **text, const char *format, ...) __attribute__((format(printf, 2, 3)));

// A copy that is one line of printable UTF-8: any other byte becomes \xNN.
char *text_safe(const char *text);

// The same for formatted text.
char *text_vformat_safe(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

// The columns that safe text takes on a terminal.
int text_width(const char *text);

enum text_style { TEXT_PLAIN, TEXT_BOLD, TEXT_DIM, TEXT_GOOD, TEXT_BAD };

// Whether `out` is a terminal that understands escape sequences.
bool text_is_terminal(FILE *out);

// The sequence that starts a style (TEXT_PLAIN ends it); empty off a terminal and with NO_COLOR.
const char *text_style(FILE *out, enum text_style style);

// The sequence that wipes a progress line; empty off a terminal.
const char *text_erase_line(FILE *out);
