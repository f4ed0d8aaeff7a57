// Tables for a terminal. Cells are made terminal-safe, and columns are as wide as their contents.
#pragma once

#include "tools/text.h"

struct table;

// `alignment` has one letter per column, 'l' or 'r', and must outlive the table.
struct table *table_new(const char *alignment);

// Adds the next cell, row by row.
void table_cell(struct table *table, enum text_style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Prints the table and frees it.
void table_finish(struct table *table, FILE *out);
