// Strings, terminal-safe text and colour.
#include "tools/text.h"

#include "tools/cli.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

char *text_vformat(const char *format, va_list arguments) {
    char *text = NULL;
    return cli_allocated(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *text_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = text_vformat(format, arguments);
    va_end(arguments);
    return text;
}

void text_append(char **text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *tail = text_vformat(format, arguments);
    va_end(arguments);
    char *joined = text_format("%s%s", *text ? *text : "", tail);
    free(tail);
    free(*text);
    *text = joined;
}

// Unicode's embeddings, overrides and isolates count as printable, yet reorder the rest of the line.
static bool is_harmless(wchar_t c) {
    return iswprint((wint_t)c) && !(c >= 0x202a && c <= 0x202e) && !(c >= 0x2066 && c <= 0x2069);
}

char *text_safe(const char *text) {
    size_t left = strlen(text);
    char *safe = cli_allocated(malloc(4 * left + 1));
    char *end = safe;
    while (left > 0) {
        wchar_t c = 0;
        size_t size = mbrtowc(&c, text, left, &(mbstate_t){0});
        if (size <= left && is_harmless(c)) {
            end = mempcpy(end, text, size);
        } else {
            end += snprintf(end, sizeof "\\xff", "\\x%02x", (unsigned char)*text);
            size = 1;
        }
        text += size;
        left -= size;
    }
    *end = '\0';
    return safe;
}

char *text_vformat_safe(const char *format, va_list arguments) {
    char *raw = text_vformat(format, arguments);
    char *safe = text_safe(raw);
    free(raw);
    return safe;
}

int text_width(const char *text) {
    size_t room = strlen(text) + 1;
    wchar_t *wide = cli_allocated(calloc(room, sizeof *wide));
    mbstowcs(wide, text, room);
    int width = wcswidth(wide, room);
    free(wide);
    return width;
}

bool text_is_terminal(FILE *out) {
    const char *kind = getenv("TERM");
    return isatty(fileno(out)) && !(kind && strcmp(kind, "dumb") == 0);
}

const char *text_style(FILE *out, enum text_style style) {
    static const char *const sequences[] = {[TEXT_PLAIN] = "\033[0m",
                                            [TEXT_BOLD] = "\033[1m",
                                            [TEXT_DIM] = "\033[2m",
                                            [TEXT_GOOD] = "\033[32m",
                                            [TEXT_BAD] = "\033[31m"};
    const char *no_color = getenv("NO_COLOR");
    return text_is_terminal(out) && !(no_color && *no_color) ? sequences[style] : "";
}

const char *text_erase_line(FILE *out) {
    return text_is_terminal(out) ? "\r\033[K" : "";
}
