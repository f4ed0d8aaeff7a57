// Formatting and parsing without libc.
#include "sched/os/text.h"

#include "sched/os/sys.h"

#include <stdarg.h>

enum { DIGITS = 22, LINE_BYTES = 4096 };

static const char *decimal(long value, char digits[DIGITS]) {
    unsigned long rest = value < 0 ? -(unsigned long)value : (unsigned long)value;
    char *first = digits + DIGITS;
    *--first = '\0';
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--first = '-';
    return first;
}

static size_t format_list(char *buffer, size_t size, const char *format, va_list values) {
    size_t length = 0;
    while (*format) {
        char scratch[DIGITS] = {*format};
        const char *piece = scratch;
        if (text_skip(&format, "%s"))
            piece = va_arg(values, const char *);
        else if (text_skip(&format, "%ld"))
            piece = decimal(va_arg(values, long), scratch);
        else
            format++;
        while (*piece && length + 1 < size)
            buffer[length++] = *piece++;
    }
    buffer[length] = '\0';
    return length;
}

size_t text_format(char *buffer, size_t size, const char *format, ...) {
    va_list values;
    va_start(values, format);
    size_t length = format_list(buffer, size, format, values);
    va_end(values);
    return length;
}

void text_print(const char *format, ...) {
    char line[LINE_BYTES];
    va_list values;
    va_start(values, format);
    sys(SYS_write, 2, line, format_list(line, sizeof line, format, values));
    va_end(values);
}

bool text_skip(const char **text, const char *prefix) {
    const char *rest = *text;
    while (*prefix)
        if (*rest++ != *prefix++)
            return false;
    *text = rest;
    return true;
}

bool text_number(const char **text, long *value) {
    const char *start = *text;
    for (*value = 0; **text >= '0' && **text <= '9' && *text - start < 18; ++*text)
        *value = *value * 10 + (**text - '0');
    return *text != start;
}

void text_die(const char *file, long line, const char *condition) {
    text_print("weft: %s:%ld: assertion failed: %s\n", file, line, condition);
    __builtin_trap();
}
