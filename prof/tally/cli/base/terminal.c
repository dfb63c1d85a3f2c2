/* Prints sentences and tables. Cells are escaped as they are added, so widths are true. */
#include "prof/tally/cli/base/terminal.h"

#include "prof/tally/base/escape.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* For a terminal that does not know its own width. */
#define USUAL_WIDTH 80
/* A column is never cut to less, as nothing could be read in it. */
#define NARROWEST_COLUMN 12
#define GAP 2
#define ELLIPSIS "..."

struct table_line {
    enum style style;
    const char **cells; /* NULL where empty */
    size_t filled;
};

struct table {
    const struct column *columns;
    size_t column_count;
    ARRAY(struct table_line) lines;
    struct pool pool;
};

static size_t lines_left = SIZE_MAX;

void terminal_overwrite(size_t lines)
{
    lines_left = lines;
}

size_t terminal_lines_left(void)
{
    return lines_left;
}

static size_t terminal_width(void)
{
    struct winsize size;
    if (!isatty(STDOUT_FILENO))
        return SIZE_MAX;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0 ? size.ws_col
                                                                            : USUAL_WIDTH;
}

static bool uses_colour(void)
{
    const char *refusal = getenv("NO_COLOR"), *kind = getenv("TERM");
    return (refusal == NULL || *refusal == '\0') && (kind == NULL || strcmp(kind, "dumb") != 0) &&
           isatty(STDOUT_FILENO);
}

static void print_styled(enum style style, const char *text, size_t length)
{
    static const char *const codes[] = {
        [STYLE_BOLD] = "1",     [STYLE_DIM] = "2",    [STYLE_GOOD] = "32",
        [STYLE_WARNING] = "33", [STYLE_BAD] = "1;31", [STYLE_CHOSEN] = "7"};
    if (lines_left == 0)
        return;
    if (lines_left != SIZE_MAX) {
        lines_left--;
        fputs("\033[K", stdout);
    }
    while (length > 0 && text[length - 1] == ' ')
        length--;
    if (style != STYLE_PLAIN && length > 0 && uses_colour())
        printf("\033[%sm%.*s\033[0m\n", codes[style], (int)length, text);
    else
        printf("%.*s\n", (int)length, text);
}

/* Where to end a line: at the last space that fits. A longer word is left whole, to be copied. */
static size_t fold_length(const char *text, size_t width)
{
    size_t length = text_fitting(text, width), indent = strspn(text, " ");
    if (text[length] == '\0')
        return length;
    while (length > indent && text[length] != ' ')
        length--;
    return length > indent ? length : indent + strcspn(text + indent, " ");
}

void print_line(enum style style, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    char *text = escape_vformat(ESCAPE_TERMINAL, format, values);
    va_end(values);
    size_t width = terminal_width(), indent = size_min(strspn(text, " "), width / 2);
    const char *rest = text + indent;
    do {
        size_t length = fold_length(rest, width - indent);
        printf("%*s", (int)indent, "");
        print_styled(style, rest, length);
        rest += length + strspn(rest + length, " ");
    } while (*rest != '\0');
    free(text);
}

struct table *table_create(const struct column *columns)
{
    struct table *table = allocate(1, sizeof *table);
    bool titled = false;
    for (; columns[table->column_count].title != NULL; table->column_count++)
        titled |= columns[table->column_count].title[0] != '\0';
    size_t size = table->column_count * sizeof *columns;
    table->columns = memcpy(pool_allocate(&table->pool, size), columns, size);
    if (titled)
        table_row(table, STYLE_BOLD);
    for (size_t i = 0; titled && i < table->column_count; i++)
        table_cell(table, "%s", columns[i].title);
    return table;
}

void table_row(struct table *table, enum style style)
{
    const char **cells =
        (const char **)pool_allocate(&table->pool, table->column_count * sizeof *cells);
    *ARRAY_PUSH(table->lines) = (struct table_line){style, cells, 0};
}

void table_cell(struct table *table, const char *format, ...)
{
    struct table_line *line = &table->lines.items[table->lines.count - 1];
    if (line->filled == table->column_count)
        return;
    va_list values;
    va_start(values, format);
    char *text = escape_vformat(ESCAPE_TERMINAL, format, values);
    va_end(values);
    line->cells[line->filled++] = pool_copy(&table->pool, text, strlen(text));
    free(text);
}

/* Gives each column its widest cell, then narrows the widest that may shrink until all fit. */
static void choose_widths(const struct table *table, size_t *widths)
{
    size_t room = terminal_width(), used = 0;
    for (size_t column = 0; column < table->column_count; column++) {
        for (size_t i = 0; i < table->lines.count; i++) {
            const char *cell = table->lines.items[i].cells[column];
            widths[column] = size_max(widths[column], cell != NULL ? text_columns(cell) : 0);
        }
        used += widths[column] + (used != 0 && widths[column] != 0 ? GAP : 0);
    }
    for (; used > room; used--) {
        size_t *widest = NULL;
        for (size_t column = 0; column < table->column_count; column++) {
            if (table->columns[column].shrinks &&
                widths[column] > (widest != NULL ? *widest : NARROWEST_COLUMN))
                widest = &widths[column];
        }
        if (widest == NULL)
            return;
        --*widest;
    }
}

static void add_cell(struct buffer *text, const char *cell, size_t width, bool right, bool last)
{
    size_t start = text->size, columns = text_columns(cell);
    if (columns > width) {
        buffer_add(text, cell, text_fitting(cell, width - strlen(ELLIPSIS)));
        buffer_add_text(text, ELLIPSIS);
        columns = text_columns(text->data + start);
    } else {
        buffer_format(text, "%*s%s", right ? (int)(width - columns) : 0, "", cell);
        columns = right ? width : columns;
    }
    if (!last)
        buffer_format(text, "%*s", (int)(width - columns + GAP), "");
}

void table_finish(struct table *table)
{
    size_t *widths = pool_allocate(&table->pool, table->column_count * sizeof *widths);
    choose_widths(table, widths);
    struct buffer text = {0};
    for (size_t i = 0; i < table->lines.count; i++) {
        const struct table_line *line = &table->lines.items[i];
        text.size = 0;
        buffer_add_text(&text, "");
        for (size_t column = 0; column < line->filled; column++) {
            if (widths[column] != 0)
                add_cell(&text, line->cells[column], widths[column], table->columns[column].right,
                         column + 1 == line->filled);
        }
        print_styled(line->style, text.data, text.size);
    }
    free(text.data);
    free(table->lines.items);
    pool_release(&table->pool);
    free(table);
}
