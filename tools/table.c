// Lays out tables.
#include "tools/table.h"

#include "tools/cli.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct cell {
    char *text;
    int width;
    enum text_style style;
};

struct table {
    const char *alignment;
    size_t columns, count, capacity;
    struct cell *cells;
    int widths[];
};

struct table *table_new(const char *alignment) {
    size_t columns = strlen(alignment);
    struct table *table = cli_allocated(calloc(1, sizeof *table + columns * sizeof *table->widths));
    table->alignment = alignment;
    table->columns = columns;
    return table;
}

void table_cell(struct table *table, enum text_style style, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = text_vformat_safe(format, arguments);
    va_end(arguments);

    if (table->count == table->capacity) {
        table->capacity = 2 * table->capacity + table->columns;
        table->cells = cli_allocated(reallocarray(table->cells, table->capacity, sizeof *table->cells));
    }
    struct cell cell = {text, text_width(text), style};
    int *width = &table->widths[table->count % table->columns];
    *width = MAX(*width, cell.width);
    table->cells[table->count++] = cell;
}

void table_finish(struct table *table, FILE *out) {
    int owed = 0; // spaces are written only before text, so that no line ends in them
    for (size_t i = 0; i < table->count; i++) {
        const struct cell *cell = &table->cells[i];
        size_t column = i % table->columns;
        int padding = table->widths[column] - cell->width;
        int before = table->alignment[column] == 'r' ? padding : 0;
        owed += before;
        if (*cell->text) {
            bool styled = cell->style != TEXT_PLAIN;
            fprintf(out, "%*s%s%s%s", owed, "", styled ? text_style(out, cell->style) : "", cell->text,
                    styled ? text_style(out, TEXT_PLAIN) : "");
            owed = 0;
        }
        owed += padding - before + 2;
        if (column + 1 == table->columns || i + 1 == table->count) {
            fputc('\n', out);
            owed = 0;
        }
        free(cell->text);
    }
    free(table->cells);
    free(table);
}
