/* What people read on standard output: sentences and tables. All text passed in is escaped here.
 * On a terminal it is fitted to the width and may be coloured (unless NO_COLOR is set or TERM is
 * "dumb"); elsewhere nothing is cut or coloured. */
#pragma once

#include "prof/tally/base/memory.h"

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
    STYLE_CHOSEN
};

/* For screen.c: each line now erases what it covers, and only the next `lines` are printed. */
void terminal_overwrite(size_t lines);
/* How many more lines will be printed; SIZE_MAX if there is no end. */
size_t terminal_lines_left(void);

/* Prints one paragraph and a newline, folded at spaces on a terminal. */
void print_line(enum style style, const char *format, ...) PRINTF_LIKE(2);

/* A list of columns ends with {0}. If every title is "", no heading is printed. A column whose
 * title and cells are all "" takes no room. */
struct column {
    const char *title;
    bool right;   /* aligned to the right, as numbers are */
    bool shrinks; /* may be cut to fit the terminal */
};

struct table *table_create(const struct column *columns);

/* Starts a row. Cells that it is not given stay empty. */
void table_row(struct table *table, enum style style);

/* Fills the row's next cell. */
void table_cell(struct table *table, const char *format, ...) PRINTF_LIKE(2);

/* Prints the table and releases it. */
void table_finish(struct table *table);
