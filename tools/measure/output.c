// Reads what a measured command has written. The files may be large, and may still be growing.
#include "tools/measure/child.h"

#include "tools/cli.h"
#include "tools/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK = 65536, LINE_LIMIT = 1024, TAIL_LIMIT = 4096, QUOTED_LINES = 5 };

static char *read_text(FILE *file, off_t offset, size_t limit) {
    char *text = cli_allocated(calloc(1, limit + 1));
    ssize_t size = pread(fileno(file), text, limit, offset);
    for (ssize_t i = 0; i < size; i++) {
        if (text[i] == '\0' || text[i] == '\t' || text[i] == '\r')
            text[i] = ' ';
    }
    return text;
}

char *child_tail(FILE *file, int lines) {
    struct stat status = {0};
    fstat(fileno(file), &status);
    char *text = read_text(file, MAX(status.st_size - TAIL_LIMIT, 0), TAIL_LIMIT);
    char *end = strchr(text, '\0');
    while (end > text && (end[-1] == '\n' || end[-1] == ' '))
        *--end = '\0';
    char *start = end;
    while (start > text && (start[-1] != '\n' || --lines > 0))
        start--;
    char *tail = *start ? text_format("%s", start) : NULL;
    free(text);
    return tail;
}

char *child_find(FILE *file, const char *marker) {
    static char chunk[CHUNK];
    size_t length = strlen(marker);
    for (off_t offset = 0;; offset += (off_t)(CHUNK - length)) {
        ssize_t size = pread(fileno(file), chunk, CHUNK, offset);
        const char *found = size > 0 ? memmem(chunk, (size_t)size, marker, length) : NULL;
        if (found) {
            char *line = read_text(file, offset + (found - chunk) + (off_t)length, LINE_LIMIT);
            line[strcspn(line, "\n")] = '\0';
            return line;
        }
        if (size < CHUNK)
            return NULL;
    }
}

char *child_refusal(const struct child *child) {
    char *cause = child_find(child->errors, "weft: cannot run and WEFT_REQUIRE is set: ");
    return cause ? cause : child_find(child->errors, "weft: standing down, threads stay native: ");
}

void child_quote(const struct child *child) {
    char *tail = child_tail(child->errors, QUOTED_LINES);
    for (char *rest = tail; rest;)
        cli_warn("  | %s", strsep(&rest, "\n"));
    free(tail);
}

// FNV-1a.
uint64_t child_output_hash(const struct child *child) {
    static unsigned char chunk[CHUNK];
    uint64_t hash = 0xcbf29ce484222325;
    ssize_t size = 0;
    for (off_t offset = 0; (size = pread(fileno(child->output), chunk, CHUNK, offset)) > 0; offset += size) {
        for (ssize_t i = 0; i < size; i++)
            hash = (hash ^ chunk[i]) * 0x100000001b3;
    }
    return hash;
}
